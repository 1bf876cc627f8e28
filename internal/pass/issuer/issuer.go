// Package issuer blind-signs passes for signed-in accounts, up to an allowance for each account and day.
//
// Begin with [Open]: an [Issuer] is an http.Handler, and [Issuer.Run] does its upkeep. The collector
// lists its keys in the manifest with [Keys].
package issuer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/pass"
)

const (
	// defaultDays covers a monthly window and two weeks of late reports.
	defaultDays = 45
	// daysAhead is how early a day's key is listed, so that a device's manifest has it in time.
	daysAhead = 7

	upkeepInterval = 5 * time.Second
)

// ErrDay says that a day is too long ago or too far ahead for the issuer.
var ErrDay = errors.New("the issuer does not sign for that day; check its clock, or raise its pass_days")

var errBusy = errors.New("another request of this account is in progress")

// Options configure an issuer.
type Options struct {
	// File holds the keys and counts.
	File string
	// Provider and Audience are the iss and aud of the sign-in tokens.
	Provider, Audience string
	// Allowance is the number of passes for each account and day.
	Allowance int
	// Days is how many days back the issuer signs. Zero means 45.
	Days int
	// Transport reaches the provider. Nil means the default.
	Transport http.RoundTripper
	Log       zerolog.Logger
	Registry  prometheus.Registerer
}

// Issuer serves [pass.PassesPath] and [pass.KeysPath].
type Issuer struct {
	options Options
	store   store
	signIn  *signIn
	mux     *http.ServeMux
	rate    *fair.Rate
	answers *prometheus.CounterVec

	// signing holds an account from checking its allowance to counting the pass. It also keeps one
	// account from using more than one core.
	signing sync.Map

	keysLock sync.Mutex
	keys     map[pass.Day]*pass.PrivateKey
}

// Open prepares an issuer, without using the network.
func Open(options Options) (*Issuer, error) {
	if options.Provider == "" || options.Audience == "" || options.Allowance < 1 {
		return nil, errors.New("the issuer needs signin_provider, signin_audience and pass_allowance; see docs/passes.md")
	}
	if err := pass.CheckURL("the sign-in provider", options.Provider); err != nil {
		return nil, err
	}
	options.Days = cmp.Or(options.Days, defaultDays)
	store, err := openStore(options.File)
	if err != nil {
		return nil, err
	}
	i := &Issuer{
		options: options, store: store, rate: fair.NewRate(requestsPerSecond), keys: map[pass.Day]*pass.PrivateKey{},
		signIn: newSignIn(options.Provider, options.Audience, cmp.Or(options.Transport, http.DefaultTransport)),
		answers: promauto.With(options.Registry).NewCounterVec(prometheus.CounterOpts{
			Name: "hushgram_issuer_requests_total", Help: "Requests for a pass, by the status of the answer."}, []string{"status"}),
	}
	i.mux = i.routes()
	return i, nil
}

// Close releases the issuer's file.
func (i *Issuer) Close() error { return i.store.db.Close() }

// Run follows the sign-in provider and deletes old days, until the context ends.
func (i *Issuer) Run(ctx context.Context) error {
	var deletedBefore pass.Day
	bus.Repeat(ctx, i.options.Log, "maintain the issuer", upkeepInterval, func(ctx context.Context) error {
		if oldest := i.oldestDay(); oldest != deletedBefore {
			if err := i.deleteBefore(oldest); err != nil {
				return err
			}
			deletedBefore = oldest
		}
		return i.signIn.refresh(ctx)
	})
	return nil
}

// Ready returns nil once sign-in tokens can be checked.
func (i *Issuer) Ready() error {
	if i.signIn.verifier.Load() == nil {
		return errNoProvider
	}
	return nil
}

func (i *Issuer) oldestDay() pass.Day { return pass.DayOf(time.Now().AddDate(0, 0, -i.options.Days)) }

func (i *Issuer) deleteBefore(oldest pass.Day) error {
	i.keysLock.Lock()
	defer i.keysLock.Unlock()
	maps.DeleteFunc(i.keys, func(day pass.Day, _ *pass.PrivateKey) bool { return day < oldest })
	return i.store.deleteBefore(oldest)
}

func (i *Issuer) privateKey(day pass.Day) (*pass.PrivateKey, error) {
	// The extra day allows for a collector whose clock is ahead.
	if day < i.oldestDay() || day > pass.DayOf(time.Now())+daysAhead+1 {
		return nil, ErrDay
	}
	i.keysLock.Lock()
	defer i.keysLock.Unlock()
	if i.keys[day] == nil {
		key, err := i.store.key(day)
		if err != nil {
			return nil, fmt.Errorf("load the key of day %v: %w", day, err)
		}
		i.keys[day] = key
	}
	return i.keys[day], nil
}

// Key is the [KeySource] of a collector in the same process.
func (i *Issuer) Key(_ context.Context, day pass.Day) (*pass.Key, error) {
	private, err := i.privateKey(day)
	if err != nil {
		return nil, err
	}
	return private.Key, nil
}

// sign returns a signature only once it is counted on the disk. A repeated request is counted once.
func (i *Issuer) sign(account string, day pass.Day, request []byte) ([]byte, error) {
	key, err := i.privateKey(day)
	if err != nil {
		return nil, err
	}
	if _, busy := i.signing.LoadOrStore(account, true); busy {
		return nil, errBusy
	}
	defer i.signing.Delete(account)
	grant := newGrant(day, account, request)
	counted, err := i.store.check(grant, i.options.Allowance)
	if err != nil {
		return nil, err
	}
	signature, err := key.Sign(request)
	if err == nil && !counted {
		err = i.store.count(grant)
	}
	if err != nil {
		return nil, err
	}
	return signature, nil
}
