package wallet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/testbed"
)

var testKey = sync.OnceValue(func() *pass.PrivateKey { return testbed.Must(pass.ParsePrivateKey(testbed.Must(pass.GenerateKey()))) })

// device is a wallet's storage, and an issuer that signs for days 10 and 11 without any limit.
type device struct {
	url    string
	stored []byte

	mu       sync.Mutex
	requests []string
}

func newDevice(t *testing.T) *device {
	d := new(device)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := testbed.Must(io.ReadAll(r.Body))
		d.mu.Lock()
		defer d.mu.Unlock()
		d.requests = append(d.requests, r.URL.Path)
		_, _ = w.Write(testbed.Must(testKey().Sign(body)))
	}))
	t.Cleanup(issuer.Close)
	d.url = issuer.URL
	return d
}

func (d *device) wallet() *Wallet {
	return &Wallet{
		Issuer:  &Issuer{URL: d.url, Token: func(context.Context) (string, error) { return "token", nil }},
		Storage: Storage{Load: func() ([]byte, error) { return d.stored, nil }, Save: func(data []byte) error { d.stored = data; return nil }},
	}
}

func (d *device) asked() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.requests, " ")
}

func attach(t *testing.T, w *Wallet, reports ...Report) ([][]byte, error) {
	ready, errs := w.Attach(t.Context(), map[uint32][]byte{10: testKey().Bytes(), 11: testKey().Bytes()}, reports)
	return ready, errors.Join(errs...)
}

func reportOn(day pass.Day, content byte) Report {
	return Report{Sealed: []byte{content}, Start: day.Start().Add(time.Duration(content) * time.Hour)}
}

func TestOnePassServesTheWindowsThatStartOnItsDay(t *testing.T) {
	d := newDevice(t)
	ready := testbed.Must(attach(t, d.wallet(), reportOn(10, 0), reportOn(10, 23), reportOn(11, 0), reportOn(12, 0)))
	later := testbed.Must(attach(t, d.wallet(), reportOn(10, 5)))
	if !bytes.Equal(ready[0][1:], ready[1][1:]) || !bytes.Equal(ready[0][1:], later[0][1:]) || bytes.Equal(ready[0][1:], ready[2][1:]) || len(ready[3]) != 1 {
		t.Error("passes do not follow the days, or a day without a key got one")
	}
	if d.asked() != "/v1/passes/10 /v1/passes/11" {
		t.Errorf("the issuer was asked for %s", d.asked())
	}
}

func TestGatewayPassesShareNothingAndRepeatExactly(t *testing.T) {
	d := newDevice(t)
	w := d.wallet()
	w.Gateway = true
	ready := testbed.Must(attach(t, w, reportOn(10, 1), reportOn(10, 2), reportOn(10, 1)))
	if bytes.Equal((*pass.Pass)(ready[0][1:]).Nonce(), (*pass.Pass)(ready[1][1:]).Nonce()) || !bytes.Equal(ready[0], ready[2]) {
		t.Error("two reports share a nonce, or a retry has a new pass")
	}
}

func TestNoRequestIsMadeUntilItsSeedIsStored(t *testing.T) {
	d := newDevice(t)
	w := d.wallet()
	w.Storage.Save = func([]byte) error { return io.ErrShortWrite }
	if _, err := attach(t, w, reportOn(10, 0)); !errors.Is(err, io.ErrShortWrite) || d.asked() != "" {
		t.Errorf("%v, and the issuer was asked for %q", err, d.asked())
	}
}

func TestADamagedFileIsReplacedAndANewerOneIsKept(t *testing.T) {
	for _, damaged := range []string{"{", `{"days":{"10":null}}`, `{"days":{"10":{"seed":"","pass":"AA=="}}}`} {
		d := newDevice(t)
		d.stored = []byte(damaged)
		if ready, err := attach(t, d.wallet(), reportOn(10, 0)); err != nil || !testKey().Verify((*pass.Pass)(ready[0][1:])) {
			t.Errorf("%s: %v", damaged, err)
		}
	}
	d := newDevice(t)
	d.stored = []byte(`{"format":2}`)
	if _, err := attach(t, d.wallet(), reportOn(10, 0)); err == nil || string(d.stored) != `{"format":2}` {
		t.Errorf("%v, and the file is now %s", err, d.stored)
	}
}

func TestOnlyTheIssuersOwnRefusalIsFinalAndRedirectsAreNotFollowed(t *testing.T) {
	d := newDevice(t)
	for _, status := range []int{http.StatusForbidden, http.StatusTemporaryRedirect} {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, d.url+r.URL.Path, status) }))
		w := d.wallet()
		w.Issuer.URL = proxy.URL
		if _, err := attach(t, w, reportOn(10, 0)); err == nil || errors.Is(err, ErrAllowance) || d.asked() != "" {
			t.Errorf("%d: %v, and the issuer was asked for %q", status, err, d.asked())
		}
		proxy.Close()
	}
}
