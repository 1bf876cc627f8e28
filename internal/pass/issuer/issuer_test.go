package issuer

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/pass/passtest"
	"github.com/hushgram/hushgram/internal/testbed"
)

type fixture struct {
	*Issuer
	t        *testing.T
	provider *passtest.Provider
	today    pass.Day
}

func newFixture(t *testing.T, allowance int) *fixture {
	t.Parallel()
	f := &fixture{t: t, provider: passtest.NewProvider(), today: pass.DayOf(time.Now())}
	t.Cleanup(f.provider.Close)
	f.open(Options{File: filepath.Join(t.TempDir(), "issuer.db"), Provider: f.provider.URL, Audience: passtest.Audience, Allowance: allowance})
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func (f *fixture) open(options Options) {
	f.Issuer = testbed.Must(Open(options))
	testbed.Check(f.t, f.signIn.refresh(f.t.Context()))
}

func (f *fixture) newRequest(day pass.Day) *pass.Request {
	return testbed.Must(pass.NewRequest(testbed.Must(f.Key(f.t.Context(), day)), pass.ForEdge(), rand.Reader))
}

func (f *fixture) post(token string, day pass.Day, body []byte) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, pass.PassesPath+day.String(), bytes.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {pass.RequestMediaType}}
	answer := httptest.NewRecorder()
	f.ServeHTTP(answer, request)
	return answer
}

func (f *fixture) expect(status int, account string, day pass.Day, request *pass.Request) {
	f.t.Helper()
	answer := f.post(f.provider.Token(account, nil), day, request.Body)
	if answer.Code != status {
		f.t.Fatalf("%s got %d, not %d: %s", account, answer.Code, status, answer.Body)
	}
	if status == http.StatusOK {
		_, err := request.Finish(answer.Body.Bytes())
		testbed.Check(f.t, err)
	}
}

func TestTheAllowanceHoldsAcrossRetriesAndRestarts(t *testing.T) {
	f := newFixture(t, 2)
	first, second, third := f.newRequest(f.today), f.newRequest(f.today), f.newRequest(f.today)
	for range 3 {
		f.expect(http.StatusOK, "account-one", f.today, first)
	}
	f.expect(http.StatusOK, "account-one", f.today, second)
	f.expect(http.StatusForbidden, "account-one", f.today, third)

	testbed.Check(t, f.Close())
	if bytes.Contains(testbed.Must(os.ReadFile(f.options.File)), []byte("account-one")) {
		t.Error("the issuer's file names the account")
	}
	f.open(f.options)
	f.expect(http.StatusForbidden, "account-one", f.today, third)
	f.expect(http.StatusOK, "account-one", f.today, first)
	f.expect(http.StatusOK, "account-two", f.today, third)
	f.expect(http.StatusOK, "account-one", f.today-1, f.newRequest(f.today-1))
}

func TestConcurrentRequestsShareOneAllowance(t *testing.T) {
	f := newFixture(t, 3)
	var signed atomic.Int64
	var senders sync.WaitGroup
	for range 16 {
		request, token := f.newRequest(f.today), f.provider.Token("one", nil)
		senders.Go(func() {
			status := http.StatusTooManyRequests
			for ; status == http.StatusTooManyRequests; time.Sleep(5 * time.Millisecond) {
				status = f.post(token, f.today, request.Body).Code
			}
			if status == http.StatusOK {
				signed.Add(1)
			}
		})
	}
	senders.Wait()
	if signed.Load() != 3 {
		t.Errorf("%d passes were signed", signed.Load())
	}
}

func TestBadRequestsAreRefusedAndCostNoPass(t *testing.T) {
	f := newFixture(t, 1)
	other := passtest.NewProvider()
	defer other.Close()
	request, valid := f.newRequest(f.today), f.provider.Token("one", nil)
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(valid, ".")[1] + "."
	for name, token := range map[string]string{
		"empty": "", "not a JWT": "x", "unsigned": unsigned,
		"expired":        f.provider.Token("one", map[string]any{"exp": time.Now().Add(-time.Minute).Unix()}),
		"without expiry": f.provider.Token("one", map[string]any{"exp": 0}),
		"another app's":  f.provider.Token("one", map[string]any{"aud": "other"}),
		"another iss":    f.provider.Token("one", map[string]any{"iss": other.URL}),
		"another key":    other.Token("one", map[string]any{"iss": f.provider.URL}),
		"no account":     f.provider.Token("", nil),
	} {
		if answer := f.post(token, f.today, request.Body); answer.Code != http.StatusUnauthorized {
			t.Errorf("a token that is %s got %d", name, answer.Code)
		}
	}
	for name, body := range map[string][]byte{
		"empty": nil, "short": request.Body[:100], "long": append(slices.Clone(request.Body), 0),
		"of another type":   slices.Concat([]byte{0, 1}, request.Body[2:]),
		"for another key":   slices.Concat([]byte{0, 2, ^request.Body[2]}, request.Body[3:]),
		"above the modulus": slices.Concat(request.Body[:3], bytes.Repeat([]byte{0xff}, pass.SignatureSize)),
	} {
		if answer := f.post(valid, f.today, body); answer.Code != http.StatusUnprocessableEntity {
			t.Errorf("a request that is %s got %d", name, answer.Code)
		}
	}
	for _, day := range []pass.Day{0, f.today - defaultDays - 1, f.today + daysAhead + 3} {
		f.expect(http.StatusNotFound, "one", day, request)
	}
	f.expect(http.StatusOK, "one", f.today, request)
}

func TestForgedTokensDoNotFloodTheProvider(t *testing.T) {
	f := newFixture(t, 1)
	other := passtest.NewProvider()
	defer other.Close()
	request, forged, began := f.newRequest(f.today), other.Token("one", map[string]any{"iss": f.provider.URL}), time.Now()
	for range 200 {
		f.post(forged, f.today, request.Body)
	}
	if asked, allowed := f.provider.Requests.Load(), 12+int64(time.Since(began).Seconds()); asked > allowed {
		t.Errorf("the provider was asked %d times", asked)
	}
	f.expect(http.StatusOK, "one", f.today, request)
}

func TestOldDaysAreDeleted(t *testing.T) {
	f := newFixture(t, 1)
	old, recent := testbed.Must(f.Key(t.Context(), f.today-1)), testbed.Must(f.Key(t.Context(), f.today))
	testbed.Check(t, f.deleteBefore(f.today))
	if bytes.Equal(old.Bytes(), testbed.Must(f.store.key(f.today-1)).Bytes()) || !bytes.Equal(recent.Bytes(), testbed.Must(f.store.key(f.today)).Bytes()) {
		t.Error("the old key was kept, or the recent one was not")
	}
}

func TestASecondIssuerCannotShareTheFile(t *testing.T) {
	f := newFixture(t, 1)
	if _, err := Open(f.options); err == nil || !strings.Contains(err.Error(), "run only one") {
		t.Error(err)
	}
}

func TestTheManifestListsTheDaysOfOpenWindowsAndKeepsItsKeys(t *testing.T) {
	f := newFixture(t, 1)
	server := httptest.NewServer(f)
	defer server.Close()
	remote := testbed.Must(Remote(server.URL, nil))
	key := testbed.Must(remote(t.Context(), f.today))
	if _, err := remote(t.Context(), 1); !errors.Is(err, ErrDay) {
		t.Errorf("a day long ago: %v", err)
	}
	anyDay := func(context.Context, pass.Day) (*pass.Key, error) { return key, nil }
	down := func(context.Context, pass.Day) (*pass.Key, error) { return nil, io.ErrUnexpectedEOF }

	const day = 24 * time.Hour
	now := pass.Day(3005).Start().Add(12 * time.Hour)
	for _, c := range []struct {
		window, late time.Duration
		days         []uint32
	}{
		{time.Minute, time.Hour, []uint32{3005, 3006, 3007, 3008, 3009, 3010, 3011, 3012}},
		{day, 2 * day, []uint32{3003, 3004, 3005, 3006, 3007, 3008, 3009, 3010, 3011, 3012}},
		{30 * day, 7 * day, []uint32{2970, 3000, 3005}},
		{30 * day, 5 * day, []uint32{3000, 3005}},
	} {
		version := testbed.Must(config.Compile(config.Metric{Name: "m", Type: "boolean", Epsilon: 1, Window: c.window, Late: c.late}))
		manifest := &config.Manifest{Versions: []config.ListedVersion{{Version: version}}, PassKeys: map[uint32][]byte{1: {1}, 3005: {2}}}
		keys, err := Keys(t.Context(), anyDay, manifest, now)
		if days := slices.Sorted(maps.Keys(keys)); err != nil || !slices.Equal(days, c.days) || !bytes.Equal(keys[3005], []byte{2}) {
			t.Errorf("window %v, late %v: days %v, %v", c.window, c.late, days, err)
		}
		// Without any key, the manifest would stop asking for passes.
		if keys, err := Keys(t.Context(), down, manifest, now.Add(400*day)); err == nil || len(keys) == 0 {
			t.Errorf("with the issuer down: %d keys, %v", len(keys), err)
		}
	}
}
