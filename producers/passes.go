package producers

import (
	"context"
	"errors"
	"fmt"

	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/pass/wallet"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

// Passes say how a device gets the passes that an operator can require, so that one account counts
// a limited number of times. Make them with [PassesFrom]. With the zero value, the device has none.
type Passes struct {
	// attach is a function so that the linker can leave its code out of an app that uses no passes.
	attach func(c *connection, keys map[uint32][]byte, batch []machine.Entry) (readyBatch, error)
	err    error
}

// PassesFrom gets passes from the issuer at a URL. signInToken returns the user's current sign-in
// token (a JWT), and must return when its context ends. It is called only while the manifest asks for
// passes, about once a day, or once for each report with Oblivious HTTP. While it fails, reports stay queued.
func PassesFrom(issuerURL string, signInToken func(context.Context) (string, error)) Passes {
	if signInToken == nil {
		return Passes{err: errors.New("Options.Passes has no callback for the sign-in token; give one")}
	}
	if err := pass.CheckURL("the issuer", issuerURL); err != nil {
		return Passes{err: fmt.Errorf("Options.Passes: %w", err)}
	}
	return Passes{attach: func(c *connection, keys map[uint32][]byte, batch []machine.Entry) (readyBatch, error) {
		return attachPasses(c.ctx, &wallet.Wallet{
			Issuer:  &wallet.Issuer{URL: issuerURL, Token: signInToken, Progress: func() { signal(c.progress) }},
			Storage: wallet.Storage{Load: c.folder.Passes, Save: c.folder.SavePasses},
			Gateway: c.app.ObliviousHTTP,
		}, keys, batch)
	}}
}

// readyBatch is a batch whose reports have their passes, if they need any.
type readyBatch struct {
	// sendable are the entries to send, and messages their bytes.
	sendable []machine.Entry
	messages [][]byte
	// overAllowance are the entries that will never get a pass.
	overAllowance []machine.Entry
}

// attachPasses leaves out the entries that may get a pass later, and its error says why they have none now.
func attachPasses(ctx context.Context, from *wallet.Wallet, keys map[uint32][]byte, batch []machine.Entry) (ready readyBatch, err error) {
	reports := make([]wallet.Report, len(batch))
	for i, entry := range batch {
		reports[i] = wallet.Report{Sealed: entry.Sealed, Start: entry.Start}
	}
	messages, errs := from.Attach(ctx, keys, reports)
	for i, entry := range batch {
		switch {
		case errs[i] == nil:
			ready.sendable, ready.messages = append(ready.sendable, entry), append(ready.messages, messages[i])
		case errors.Is(errs[i], wallet.ErrAllowance):
			ready.overAllowance = append(ready.overAllowance, entry)
		default:
			err = errs[i]
		}
	}
	return ready, err
}

// prepareBatch gives reports their passes. An app without [Passes] sends them bare, and the edge's refusal says what is missing.
func (c *connection) prepareBatch(batch []machine.Entry) (readyBatch, error) {
	c.mu.Lock()
	manifest := c.manifest
	c.mu.Unlock()
	if c.options.Passes.attach == nil || manifest == nil || len(manifest.PassKeys) == 0 {
		ready := readyBatch{sendable: batch}
		for _, entry := range batch {
			ready.messages = append(ready.messages, entry.Sealed)
		}
		return ready, nil
	}
	ready, err := c.options.Passes.attach(c, manifest.PassKeys, batch)
	// The issuer may have taken a while, and another process may have opted out meanwhile.
	if effects, stepErr := c.step(machine.SendStarted{}); len(effects.Batch) == 0 {
		return readyBatch{}, stepErr
	}
	return ready, err
}
