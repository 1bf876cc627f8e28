package report_test

import (
	"bytes"
	"crypto/ecdh"
	"crypto/hpke"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/privacy"
)

var activity = config.Metric{Name: "activity", Values: []string{"a", "b"}, Epsilon: 2}

func newShape(t testing.TB, metric config.Metric, kem config.KEM) (*report.Shape, *keystore.PrivateKey) {
	version, err := config.Compile(metric)
	testbed.Check(t, err)
	key, err := keystore.GenerateKey(7, kem)
	testbed.Check(t, err)
	shape, err := report.NewShape(version, version.WindowAt(time.Now()), key.Public())
	testbed.Check(t, err)
	return shape, key
}

func seal(t testing.TB, shape *report.Shape, text string) (payload, sealed []byte) {
	random := privacy.NewRand()
	item, err := shape.Metric.Item(config.Value{Text: text})
	testbed.Check(t, err)
	payload, err = shape.Metric.Mechanism.Randomize(random, item, new(privacy.Memo))
	testbed.Check(t, err)
	sealed, err = shape.Seal(payload)
	testbed.Check(t, err)
	return payload, sealed
}

func TestTheStandardLibraryOpensAReport(t *testing.T) {
	for kem, standard := range map[config.KEM]hpke.KEM{config.X25519: hpke.DHKEM(ecdh.X25519()), config.XWing: hpke.MLKEM768X25519()} {
		shape, key := newShape(t, activity, kem)
		payload, sealed := seal(t, shape, "a")
		secret, err := key.Secret().MarshalBinary()
		testbed.Check(t, err)
		private, err := standard.NewPrivateKey(secret)
		testbed.Check(t, err)

		clear, suite, rest := sealed[:18], sealed[18:25], sealed[25:]
		encSize := len(rest) - len(payload) - 16
		info := slices.Concat([]byte("application/vnd.hushgram.report\x00"), suite)
		recipient, err := hpke.NewRecipient(rest[:encSize], private, hpke.HKDFSHA256(), hpke.AES128GCM(), info)
		testbed.Check(t, err)
		if opened, err := recipient.Open(clear, rest[encSize:]); err != nil || !bytes.Equal(opened, payload) {
			t.Errorf("%s: opened %x (%v), want %x", kem, opened, err, payload)
		}
	}
}

func TestTheLengthOfAReportDoesNotShowItsValue(t *testing.T) {
	long := strings.Repeat("x", 200)
	for _, metric := range []config.Metric{
		{Name: "listed", Values: []string{"a", long}, Epsilon: 2},
		{Name: "open", Type: config.TypeString, MaxBytes: 256, Epsilon: 2},
	} {
		shape, _ := newShape(t, metric, config.X25519)
		_, short := seal(t, shape, "a")
		if _, sealed := seal(t, shape, long); len(sealed) != len(short) {
			t.Errorf("%s: %d bytes against %d", metric.Name, len(sealed), len(short))
		}
	}
}

func TestACutOrAlteredReportIsRefused(t *testing.T) {
	for _, kem := range []config.KEM{config.X25519, config.XWing} {
		shape, key := newShape(t, activity, kem)
		_, sealed := seal(t, shape, "a")
		accepted := func(candidate []byte) bool {
			_, _, checkErr := shape.Check(candidate)
			_, openErr := shape.Open(key, candidate)
			return checkErr == nil && openErr == nil
		}
		if !accepted(sealed) {
			t.Fatalf("%s: the whole report was refused", kem)
		}
		for at := range sealed {
			altered := bytes.Clone(sealed)
			altered[at] ^= 0x80
			if accepted(sealed[:at]) || accepted(altered) {
				t.Fatalf("%s: accepted though cut or altered at byte %d", kem, at)
			}
		}
	}
}

func TestAReportCannotMoveToAnotherWindow(t *testing.T) {
	shape, key := newShape(t, activity, config.X25519)
	_, sealed := seal(t, shape, "a")
	next, err := report.NewShape(shape.Metric, shape.Window+1, key.Public())
	testbed.Check(t, err)
	_, model := seal(t, next, "a")
	copy(sealed, model[:report.HeaderSize])
	if _, err := next.Open(key, sealed); !errors.Is(err, report.Undecryptable) {
		t.Fatalf("got %v", err)
	}
}

func FuzzReport(f *testing.F) {
	shape, key := newShape(f, activity, config.X25519)
	_, sealed := seal(f, shape, "a")
	f.Add(sealed)
	f.Add(sealed[:report.HeaderSize])
	f.Fuzz(func(t *testing.T, data []byte) {
		route, routeErr := report.ParseRoute(data)
		if _, shard, err := shape.Check(data); err == nil && (routeErr != nil || route != shape.Route || shard >= shape.Metric.Shards) {
			t.Fatalf("a report passed the check with route %v (%v) and shard %d", route, routeErr, shard)
		}
		if payload, err := shape.Open(key, data); err == nil && len(payload) != shape.Metric.Mechanism.ReportSize() {
			t.Fatalf("opened to %d bytes", len(payload))
		}
	})
}

func FuzzSubject(f *testing.F) {
	for _, seed := range []string{report.Route{Window: 20819, Key: 1}.Subject(), "reports.*.*.*", "reports.000000000000000000000000.007.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, subject string) {
		if route, ok := report.ParseSubject(subject); ok && (route.Subject() != subject || strings.ContainsAny(subject, "*> ")) {
			t.Fatalf("%q passed for %q", subject, route.Subject())
		}
	})
}
