package report_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
)

// parties hold every key of one crowd.
type parties struct {
	*report.Layers
	shape                    *report.Shape
	first, second, collector *keystore.PrivateKey
	blinder                  crowd.Blinder
	unmasker                 crowd.Unmasker
	rule                     *crowd.Rule
	public                   bool
}

func newParties(t testing.TB, kem config.KEM, public bool) parties {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	metric, err := config.Compile(config.Metric{Name: "words", Mechanism: "crowd", Epsilon: 2, Delta: 1e-6, CrowdOptions: config.CrowdOptions{PublicLabel: public}})
	check(err)
	first, second := keystore.GenerateShuffler(), keystore.GenerateShuffler()
	p := parties{first: first.Layer(), second: second.Layer(), blinder: crowd.NewBlinder([32]byte{1}), unmasker: second.Unmasker(), public: public}
	p.rule, err = metric.Crowd.Rule()
	check(err)
	p.collector, err = keystore.GenerateKey(3, kem)
	check(err)
	p.Layers, err = report.NewLayers(metric, 7, p.collector.Public(), config.Shufflers{First: first.Public(), Second: second.Public()})
	check(err)
	p.shape, err = report.NewShape(metric, 7, p.collector.Public())
	check(err)
	return p
}

func (p parties) seal(t testing.TB, value string) []byte {
	sealed, err := p.Seal(value)
	if err != nil {
		t.Fatal(err)
	}
	return sealed
}

// label does the shufflers' cryptography on one report.
func (p parties) label(layers *report.Layers, sealed []byte) []byte {
	if p.public {
		return layers.OpenLabel(p.first, sealed)
	}
	return layers.Unmask(p.second, p.unmasker, layers.Blind(p.first, p.blinder, sealed))
}

// serve does all of the servers' cryptography on one report.
func (p parties) serve(t testing.TB, analyzer *crowd.Analyzer, sealed []byte) {
	labelled := p.label(p.Layers, sealed)
	payload, err := p.Open(p.collector, labelled)
	if err != nil {
		t.Fatal(err)
	}
	analyzer.Add(crowd.ID(report.CrowdOf(labelled)), payload)
}

func (p parties) idOf(value string) crowd.ID {
	if p.public {
		return p.Scheme.PlainID(value)
	}
	return p.blinder.ID(p.Scheme, value)
}

func TestCrowdReportsHaveOneLengthAndOpenThroughEveryStage(t *testing.T) {
	for _, kem := range []config.KEM{config.X25519, config.XWing} {
		for _, public := range []bool{false, true} {
			p, long := newParties(t, kem, public), string(bytes.Repeat([]byte("é"), 64))
			analyzer := crowd.NewAnalyzer(p.Scheme, p.rule)
			for _, value := range slices.Repeat([]string{"a", long, crowd.Blank}, 5) {
				sealed := p.seal(t, value)
				if _, _, err := p.shape.Check(sealed); err != nil || report.Kind(sealed[1]) != report.Crowd {
					t.Fatalf("the edge sees %x: %v", sealed[:report.HeaderSize], err)
				}
				p.serve(t, analyzer, sealed)
			}
			if found := analyzer.Found(p.idOf); !maps.Equal(found, map[string]int64{"a": 5, long: 5}) {
				t.Errorf("%v, public %v: found %v", kem, public, found)
			}
		}
	}
}

func TestEachLayerOpensOnlyForItsOwnParty(t *testing.T) {
	p := newParties(t, config.X25519, false)
	sealed := p.seal(t, "a")
	blinded := p.Blind(p.first, p.blinder, sealed)
	labelled := p.Unmask(p.second, p.unmasker, blinded)
	note, err := p.SealNote([32]byte{1}, [32]byte{2})
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range []*keystore.PrivateKey{p.first, p.second, p.collector} {
		_, err := p.Open(key, labelled)
		blinder, noted := p.OpenNote(key, report.NoteRecord(note))
		opens := []bool{p.Blind(key, p.blinder, sealed) != nil, p.Unmask(key, p.unmasker, blinded) != nil, err == nil, noted}
		if !slices.Equal(opens, []bool{key == p.first, key == p.second, key == p.collector, key == p.collector}) {
			t.Errorf("a key opens %v", opens)
		}
		if noted && blinder.ID(p.Scheme, "a") != crowd.ID(report.CrowdOf(labelled)) {
			t.Error("the note does not give the crowd's id")
		}
	}
	for i := report.HeaderSize; i < len(sealed); i += 37 {
		spoilt := slices.Clone(sealed)
		if spoilt[i] ^= 1; p.Blind(p.first, p.blinder, spoilt) != nil {
			t.Errorf("a report opened with byte %d changed", i)
		}
	}
}

func TestAShufflerRefusesAnotherDropUnderTheSameFingerprint(t *testing.T) {
	for _, public := range []bool{false, true} {
		p := newParties(t, config.X25519, public)
		sealed := p.seal(t, "a")
		for name, weaken := range map[string]func(*config.Crowd){
			"nothing":   func(*config.Crowd) {},
			"epsilon":   func(c *config.Crowd) { c.Epsilon = 20 },
			"delta":     func(c *config.Crowd) { c.Delta = 0.5 },
			"min_crowd": func(c *config.Crowd) { c.MinCrowd = 1 },
		} {
			twin, parameters := *p.shape.Metric, *p.shape.Metric.Crowd
			twin.Crowd = &parameters
			weaken(twin.Crowd)
			shown, err := report.NewLayers(&twin, 7, p.collector.Public(), config.Shufflers{})
			if err != nil {
				t.Fatal(err)
			}
			if taken := p.label(shown, sealed) != nil; taken != (name == "nothing") {
				t.Errorf("public %v, with %s changed: taken is %v", public, name, taken)
			}
		}
	}
}

func FuzzLabelledRecord(f *testing.F) {
	p := newParties(f, config.X25519, false)
	f.Add(p.Unmask(p.second, p.unmasker, p.Blind(p.first, p.blinder, p.seal(f, "a"))))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, record []byte) {
		if _, _, err := p.Check(record); err != nil {
			p.OpenNote(p.collector, record)
		} else if payload, err := p.Open(p.collector, record); err == nil && len(payload) != p.Scheme.PayloadSize() {
			t.Errorf("a payload has %d bytes", len(payload))
		}
	})
}

// The servers' figure is the worst case: every report survives, in the smallest crowd that opens.
func BenchmarkCrowdReport(b *testing.B) {
	for name, public := range map[string]bool{"blinded": false, "plain": true} {
		p := newParties(b, config.X25519, public)
		b.Run(name+"/device", func(b *testing.B) {
			for b.Loop() {
				p.seal(b, "word")
			}
			b.ReportMetric(float64(p.shape.Size), "bytes")
		})
		b.Run(name+"/servers", func(b *testing.B) {
			var reports [][]byte
			for i := range 100 {
				reports = append(reports, p.seal(b, fmt.Sprint(i/5)))
			}
			for b.Loop() {
				analyzer := crowd.NewAnalyzer(p.Scheme, p.rule)
				for _, sealed := range reports {
					p.serve(b, analyzer, sealed)
				}
				if found := analyzer.Found(p.idOf); len(found) != 20 {
					b.Fatal(found)
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*len(reports)), "ms/report")
		})
	}
}
