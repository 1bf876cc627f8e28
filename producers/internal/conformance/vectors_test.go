package main

import (
	"bytes"
	"compress/flate"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/internal/httpedge"
)

const (
	vectorsPath = "../../testdata/vectors.json"
	samples     = 40_000
)

var update = flag.Bool("update", false, "fill in the vectors that have no manifest yet")

// producers/testdata/README.md describes these fields.
type vectorFile struct {
	Signer     string    `json:"signer"`
	PrivateKey string    `json:"private_key"`
	Time       time.Time `json:"time"`
	Vectors    []*vector `json:"vectors"`
}

type vector struct {
	Name        string            `json:"name"`
	Definition  string            `json:"definition"`
	Damage      string            `json:"damage,omitempty"`
	Refused     bool              `json:"refused,omitempty"`
	Value       *string           `json:"value,omitempty"`
	By          map[string]string `json:"by,omitempty"`
	Manifest    string            `json:"manifest,omitempty"`
	Fingerprint string            `json:"fingerprint,omitempty"`
	Outputs     int               `json:"outputs,omitempty"`
	Share       float64           `json:"share,omitempty"`
	Likely      string            `json:"likely,omitempty"`
	Report      string            `json:"report,omitempty"`
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestVectors(t *testing.T) {
	var file vectorFile
	httpedge.Must(t, json.Unmarshal(must(os.ReadFile(vectorsPath)), &file))
	for _, v := range file.Vectors {
		t.Run(v.Name, func(t *testing.T) {
			if *update && v.Manifest == "" {
				file.fill(t, v)
			}
			file.check(t, v)
		})
	}
	if *update {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		httpedge.Must(t, encoder.Encode(file))
		httpedge.Must(t, os.WriteFile(vectorsPath, text.Bytes(), 0o644))
	}
}

func (f *vectorFile) open(v *vector) (*config.Manifest, error) {
	return config.OpenManifestOnDevice(must(hex.DecodeString(v.Manifest)), must(config.ParseSignerKey(f.Signer)))
}

func (f *vectorFile) check(t *testing.T, v *vector) {
	manifest, err := f.open(v)
	if usable := err == nil && len(manifest.Versions) > 0; usable == v.Refused {
		t.Fatalf("usable is %v, with the error %v", usable, err)
	}
	if v.Refused {
		return
	}
	version := manifest.Versions[0].Version
	if got := version.Fingerprint.String(); got != v.Fingerprint {
		t.Errorf("the fingerprint is %s", got)
	}

	likely := bytes.Fields([]byte(v.Likely))
	counts := sample(version, version.Mechanism, v)
	x := math.Expm1(version.Privacy.Epsilon) * v.Share
	expect := func(payload string, p float64) {
		// By Bernstein's inequality, one of these checks fails by chance less than once in 1e11 runs.
		const logOdds = 26
		if math.Abs(float64(counts[payload])-samples*p) > math.Sqrt(2*samples*p*logOdds)+logOdds {
			t.Errorf("%s came %d times, want about %.0f", payload, counts[payload], samples*p)
		}
		delete(counts, payload)
	}
	if len(counts) > v.Outputs {
		t.Errorf("there are %d outputs", len(counts))
	}
	uniform := 1 / (1 + x) / float64(v.Outputs)
	for _, payload := range likely {
		expect(string(payload), uniform+x/(1+x)/float64(len(likely)))
	}
	for payload := range counts {
		expect(payload, uniform)
	}

	payload, want := must(hex.DecodeString(string(likely[0]))), must(hex.DecodeString(v.Report))
	sealed := f.seal(manifest, payload)
	if !bytes.Equal(sealed[:report.HeaderSize], want[:report.HeaderSize]) || !bytes.Equal(f.unseal(sealed), payload) || !bytes.Equal(f.unseal(want), payload) {
		t.Errorf("the report is %x", sealed)
	}
}

// sample counts the payloads of new devices that all hold a vector's value.
func sample(version *config.Version, mechanism *privacy.Mechanism, v *vector) map[string]int {
	value := config.Value{None: true}
	if v.Value != nil {
		value, _ = version.Parse(*v.Value) // A value that does not fit counts as the default.
	}
	value.Dimensions = v.By
	counts, rng, item := map[string]int{}, privacy.NewRand(), must(version.Item(value))
	for range samples {
		counts[hex.EncodeToString(version.Payload(version.PublicGroup(value), must(mechanism.Randomize(rng, item, new(privacy.Memo)))))]++
	}
	return counts
}

func (f *vectorFile) seal(m *config.Manifest, payload []byte) []byte {
	version := m.Versions[0].Version
	return must(must(report.NewShape(version, version.WindowAt(f.Time), m.Keys[0].PublicKey)).Seal(payload))
}

// unseal follows docs/wire.md.
func (f *vectorFile) unseal(sealed []byte) []byte {
	key := must(must(config.X25519.Scheme()).UnmarshalBinaryPrivateKey(must(hex.DecodeString(f.PrivateKey))))
	receiver := must(must(config.X25519.Suite()).NewReceiver(key, append([]byte("application/vnd.hushgram.report\x00"), sealed[18:25]...)))
	return must(must(receiver.Setup(sealed[25:57])).Open(sealed[57:], sealed[:18]))
}

// fill signs a definition as it stands, even a wrong one, and works out the rest of its vector.
func (f *vectorFile) fill(t *testing.T, v *vector) {
	key := must(must(config.X25519.Scheme()).UnmarshalBinaryPrivateKey(must(hex.DecodeString(f.PrivateKey))))
	list := "newer_versions"
	if bytes.HasPrefix([]byte(v.Definition), []byte(`{"format":1`)) {
		list = "versions"
	}
	const listed = `"offered":true,"until":"2027-06-01T00:00:00Z"`
	var body bytes.Buffer
	deflater := must(flate.NewWriter(&body, flate.BestCompression))
	must(fmt.Fprintf(deflater, `{"serial":1,"issued":"2027-03-01T00:00:00Z","expires":"2027-03-31T00:00:00Z",%q:[{"entry":%s,%s}],"keys":[{"entry":{"id":1,"kem":32,"key":%q},%s}]}`,
		list, v.Definition, listed, base64.StdEncoding.EncodeToString(must(key.Public().MarshalBinary())), listed))
	httpedge.Must(t, deflater.Close())
	signer := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	signed := slices.Concat([]byte{1}, ed25519.Sign(signer, append([]byte("hushgram manifest v1\x00"), body.Bytes()...)), body.Bytes())
	if at, damaged := map[string]int{"format": 0, "signature": 1, "body": len(signed) - 1}[v.Damage]; damaged {
		signed[at] ^= 2
	}
	v.Manifest = hex.EncodeToString(signed)
	if v.Refused {
		return
	}

	manifest, err := f.open(v)
	httpedge.Must(t, err)
	version := manifest.Versions[0].Version
	truthful := version.Privacy
	truthful.Epsilon = 19.9
	if truthful.EpsilonInf > 0 {
		truthful.EpsilonInf = 20
	}
	likely := slices.Sorted(maps.Keys(sample(version, must(privacy.New(truthful)), v)))
	v.Fingerprint, v.Outputs = version.Fingerprint.String(), len(sample(version, version.Mechanism, v))
	v.Likely = string(bytes.Trim(fmt.Append(nil, likely), "[]"))
	if v.Share == 0 {
		v.Share = float64(len(likely)) / float64(v.Outputs)
	}
	v.Report = hex.EncodeToString(f.seal(manifest, must(hex.DecodeString(likely[0]))))
}
