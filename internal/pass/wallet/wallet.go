// Package wallet gets a device's passes from the issuer, keeps them, and appends them to reports.
//
// Begin with [Wallet.Attach].
package wallet

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/formats"
	"github.com/hushgram/hushgram/internal/pass"
)

const (
	walletFormat = 1
	seedSize     = 32
)

// Storage keeps a wallet between runs. The zero value keeps nothing.
type Storage struct {
	// Load returns what Save stored last, or [fs.ErrNotExist].
	Load func() ([]byte, error)
	// Save returns once the bytes are on the disk.
	Save func([]byte) error
}

// Wallet holds one device's passes. Calls must not overlap, even between processes that share its storage.
type Wallet struct {
	Issuer  *Issuer
	Storage Storage
	// Gateway gives each report a pass of its own.
	Gateway bool

	days map[pass.Day]*dayState
}

// dayState is what a wallet has for one day.
type dayState struct {
	// Seed determines the day's requests, so that one whose answer was lost can be repeated at no cost.
	Seed []byte `json:"seed"`
	// Pass is the day's pass for the edge. Those for the gateway are not kept, since the issuer signs them again.
	Pass []byte `json:"pass,omitempty"`
}

type storedWallet struct {
	Format int                    `json:"format"`
	Days   map[pass.Day]*dayState `json:"days"`
}

// Report is a sealed report, and the start of its window.
type Report struct {
	Sealed []byte
	Start  time.Time
}

// Attach returns each report as it is to be sent, or its error. keys are the manifest's PassKeys. A
// report whose day has no key is returned as it is, and the edge then says whether it needs a pass.
// Only after [ErrAllowance] is it useless to try again.
func (w *Wallet) Attach(ctx context.Context, keys map[uint32][]byte, reports []Report) ([][]byte, []error) {
	ready, errs := make([][]byte, len(reports)), make([]error, len(reports))
	storageErr := w.prepare(keys, reports)
	var issuerErr error
	exhausted := map[pass.Day]bool{}
	for i, report := range reports {
		day := pass.DayOf(report.Start)
		encoded, listed := keys[uint32(day)]
		if !listed {
			ready[i] = report.Sealed
			continue
		}
		key, err := pass.ParseKey(encoded)
		errs[i] = errors.Join(storageErr, err)
		if errs[i] != nil {
			continue
		}
		found := w.kept(day, key)
		switch {
		case found != nil:
		case exhausted[day] && !w.Gateway:
			errs[i] = ErrAllowance
		case issuerErr != nil: // An issuer that fails is asked once.
			errs[i] = issuerErr
		default:
			found, errs[i] = w.obtain(ctx, day, key, report.Sealed)
			if errors.Is(errs[i], ErrAllowance) {
				exhausted[day] = true
			} else {
				issuerErr = errs[i]
			}
		}
		if errs[i] == nil {
			ready[i] = slices.Concat(report.Sealed, found[:])
		}
	}
	return ready, errs
}

// prepare stores a seed for each day of the reports, before any request is made with it.
func (w *Wallet) prepare(keys map[uint32][]byte, reports []Report) error {
	if err := w.load(); err != nil {
		return err
	}
	added := false
	for _, report := range reports {
		day := pass.DayOf(report.Start)
		if keys[uint32(day)] != nil && w.days[day] == nil {
			w.days[day], added = &dayState{Seed: make([]byte, seedSize)}, true
			_, _ = rand.Read(w.days[day].Seed) // documented never to fail
		}
	}
	if !added {
		return nil
	}
	oldest := pass.Day(slices.Min(slices.Collect(maps.Keys(keys))))
	maps.DeleteFunc(w.days, func(day pass.Day, _ *dayState) bool { return day < oldest })
	return w.save()
}

func (w *Wallet) kept(day pass.Day, key *pass.Key) *pass.Pass {
	stored := w.days[day].Pass
	if w.Gateway || len(stored) != pass.Size || !key.Verify((*pass.Pass)(stored)) {
		return nil
	}
	return (*pass.Pass)(stored)
}

func (w *Wallet) obtain(ctx context.Context, day pass.Day, key *pass.Key, sealed []byte) (*pass.Pass, error) {
	challenge := pass.ForEdge()
	if w.Gateway {
		challenge = pass.ForGateway(sealed)
	}
	random := mathrand.NewChaCha8(sha256.Sum256(slices.Concat(w.days[day].Seed, challenge[:], key.Bytes())))
	request, err := pass.NewRequest(key, challenge, random)
	if err != nil {
		return nil, err
	}
	response, err := w.Issuer.sign(ctx, day, request.Body)
	if err != nil {
		return nil, err
	}
	signed, err := request.Finish(response)
	if err == nil && !w.Gateway {
		w.days[day].Pass = signed[:]
		_ = w.save() // If this fails, the seed gets the same pass again.
	}
	return signed, err
}

func (w *Wallet) load() error {
	if w.days == nil || w.Storage.Load != nil {
		w.days = map[pass.Day]*dayState{}
	}
	if w.Storage.Load == nil {
		return nil
	}
	data, err := w.Storage.Load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read the device's passes: %w", err)
	}
	// A damaged file is replaced, which costs the account one more pass for each day in use.
	var stored storedWallet
	_ = json.Unmarshal(data, &stored)
	if stored.Format > walletFormat {
		return formats.Newer("file of passes", stored.Format)
	}
	for day, state := range stored.Days {
		// A shorter seed could be guessed, and the issuer could then unblind the request.
		if state != nil && len(state.Seed) == seedSize {
			w.days[day] = state
		}
	}
	return nil
}

func (w *Wallet) save() error {
	if w.Storage.Save == nil {
		return nil
	}
	data, err := json.Marshal(storedWallet{walletFormat, w.days})
	if err == nil {
		err = w.Storage.Save(data)
	}
	if err != nil {
		return fmt.Errorf("store the device's passes: %w", err)
	}
	return nil
}
