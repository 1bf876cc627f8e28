package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/pass/issuer"
	"github.com/hushgram/hushgram/internal/pass/passtest"
	"github.com/hushgram/hushgram/internal/pass/wallet"
	"github.com/hushgram/hushgram/internal/testbed"
)

// Issuer is `hushgram issuer` with a sign-in provider. Rigs that share one accept the same passes.
type Issuer struct {
	*Process
	url      string
	provider *passtest.Provider
	host     *Rig
	accounts int
}

// StartIssuer returns once the issuer is ready. It gives each account one pass a day.
func StartIssuer(ctx context.Context) (*Issuer, error) {
	built, err := findPrograms()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "hushgram-issuer-")
	if err != nil {
		return nil, err
	}
	address := local(testbed.FreePort())
	i := &Issuer{url: "http://" + address, provider: passtest.NewProvider(), host: &Rig{Project: new(Project), Dir: dir, programs: built}}
	i.host.onClose(i.provider.Close)
	i.Process, err = i.host.startHushgram("issuer", "issuer", []string{
		"HUSHGRAM_ISSUER_LISTEN=" + address, "HUSHGRAM_PASS_ALLOWANCE=1",
		"HUSHGRAM_SIGNIN_PROVIDER=" + i.provider.URL, "HUSHGRAM_SIGNIN_AUDIENCE=" + passtest.Audience,
	})
	if err == nil {
		err = i.Ready(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, i.Close())
	}
	return i, nil
}

// Close stops the issuer, and removes its keys.
func (i *Issuer) Close() error { return i.host.Close() }

// Attach signs in a new account for each device, and replaces the device's reports by the same with
// its pass. Their windows begin at start.
func (i *Issuer) Attach(ctx context.Context, start time.Time, devices [][][]byte) error {
	source, err := issuer.Remote(i.url, nil)
	if err != nil {
		return err
	}
	key, err := source(ctx, pass.DayOf(start))
	if err != nil {
		return err
	}
	keys := map[uint32][]byte{uint32(pass.DayOf(start)): key.Bytes()}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, sealed := range devices {
		i.accounts++
		passes := wallet.Wallet{Issuer: &wallet.Issuer{URL: i.url, Token: i.provider.SignedIn(fmt.Sprint(i.accounts))}}
		reports := make([]wallet.Report, len(sealed))
		for n := range sealed {
			reports[n] = wallet.Report{Sealed: sealed[n], Start: start}
		}
		group.Go(func() error {
			return Until(ctx, "the issuer signs", func() error {
				ready, errs := passes.Attach(ctx, keys, reports)
				copy(sealed, ready)
				return errors.Join(errs...)
			})
		})
	}
	return group.Wait()
}

// awaitPasses returns once every relay asks for passes.
func (r *Rig) awaitPasses(ctx context.Context) error {
	return Until(ctx, "the relays ask for passes", func() error {
		for _, relay := range r.Relays {
			if on, err := relay.Metric(ctx, "hushgram_intake_requires_passes"); on == 0 {
				return errors.Join(err, fmt.Errorf("%s does not", relay.Name))
			}
		}
		return allReady(ctx, r.Relays...)
	})
}
