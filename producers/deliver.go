package producers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/pass/wallet"
	"github.com/hushgram/hushgram/producers/internal/machine"
	"github.com/hushgram/hushgram/producers/transport"
)

const (
	// connectionTimeout ends a connection to an edge that answers too slowly ever to finish.
	connectionTimeout = 10 * time.Minute
	// maxLingers bounds the whole wait in Close, in multiples of [Options.Linger].
	maxLingers = 4
)

// Flush tries the edge now, whatever the backoff, and waits for its answer or for ctx. It returns
// nil if every value given to Report has been acknowledged or refused: its [Receipt] says which.
// Otherwise the error says why not, and the rest stays queued. Observed values are not sent early.
// Without consent to send, it does nothing.
func (d *Device) Flush(ctx context.Context) error {
	if d == nil {
		return ErrClosed
	}
	defer signal(d.wake)
	if err := d.contactEdge(ctx, neededTasks); err != nil {
		return err
	}
	effects, err := d.step(nil)
	return cmp.Or(err, effects.Blocked)
}

// Refresh fetches the manifest now. A device otherwise does so about once a day, and when it
// meets a metric that it does not know. Without consent to send, it does nothing.
func (d *Device) Refresh(ctx context.Context) error {
	if d == nil {
		return ErrClosed
	}
	defer signal(d.wake)
	return d.contactEdge(ctx, func(machine.Effects) (fetch, send bool) { return true, false })
}

// linger delivers for as long as the edge keeps answering. A distant edge thus gets time for
// several round trips, while a silent one costs a single short wait.
func (d *Device) linger() (timedOut bool) {
	began, done := time.Now(), make(chan struct{})
	d.workers.Go(func() {
		defer close(done)
		_ = d.contactEdge(d.alive, neededTasks) // It is not an error of Close if reports stay queued.
	})
	for {
		select {
		case <-done:
			return false
		case <-d.progress:
		case <-time.After(min(d.options.Linger, maxLingers*d.options.Linger-time.Since(began))):
			return true
		}
	}
}

func dueTasks(e machine.Effects) (fetch, send bool) { return e.Fetch.Due, e.Send.Due }

func neededTasks(e machine.Effects) (fetch, send bool) {
	return e.Fetch.Needed || e.Fetch.Due && e.Send.Needed, e.Send.Needed
}

// contactEdge does the tasks that choose selects, over one connection. It then closes the
// connection, because an open one would show the edge when the app runs.
func (d *Device) contactEdge(ctx context.Context, choose func(machine.Effects) (fetch, send bool)) (err error) {
	defer recoverAsError(&err)
	var network context.Context
	tasks := func() (fetch, send bool, err error) {
		effects, err := d.step(nil)
		d.mu.Lock()
		defer d.mu.Unlock()
		if err == nil && d.consent.level() == On {
			network = d.network
			fetch, send = choose(effects)
			fetch = fetch || send && effects.FetchFirst
		}
		return fetch, send, err
	}
	if fetch, send, err := tasks(); !fetch && !send {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectionTimeout)
	defer cancel()
	defer context.AfterFunc(network, cancel)()
	unlock, err := d.folder.LockEdge(ctx)
	if err != nil {
		return cmp.Or(ctx.Err(), d.storageError(err))
	}
	defer unlock()
	c := &connection{Device: d, ctx: ctx}
	defer c.close()

	// Another process may have done the work while this one waited for the lock. The fetch goes
	// first, because its answer has the edge's time, which may show that reports are misdated.
	fetch, send, err := tasks()
	if !fetch {
		if send {
			return c.sendReports()
		}
		return err
	}
	fetchErr := c.fetchManifest()
	if c.canceled() {
		return cmp.Or(fetchErr, ctx.Err())
	}
	effects, err := d.step(nil)
	if _, send := choose(effects); send {
		err = c.sendReports()
	}
	// A failed fetch is an error only if the caller asked for it or something is waiting for it.
	if always, _ := choose(machine.Effects{}); !always && !effects.Fetch.Needed {
		return err
	}
	return cmp.Or(err, fetchErr)
}

// connection is one connection to the edge, which is made on first use.
type connection struct {
	*Device
	ctx  context.Context
	edge transport.Transport
	// dialErr is why the one attempt to connect failed.
	dialErr error
	// edgeTime is the time in the edge's latest answer, if it had one.
	edgeTime time.Time
}

func (c *connection) dial() error {
	if c.edge == nil && c.dialErr == nil {
		c.edge, c.dialErr = transport.DialWithProgress(c.ctx, c.options.Edge, func() { signal(c.progress) }, func(t time.Time) { c.edgeTime = t })
	}
	c.edgeTime = time.Time{}
	return c.dialErr
}

func (c *connection) close() {
	if c.edge != nil {
		c.edge.Close()
	}
}

// canceled reports whether the app closed the device or opted out, which is not a failure of the edge.
func (c *connection) canceled() bool { return errors.Is(c.ctx.Err(), context.Canceled) }

func (c *connection) fetchManifest() error {
	result := machine.Fetched{Err: c.dial()}
	if result.Err == nil {
		result.Signed, result.Err = c.edge.Manifest(c.ctx)
	}
	if result.Err == nil {
		result.Manifest, result.Err = config.OpenManifestOnDevice(result.Signed, c.signer)
		if result.Err != nil {
			result.Err = fmt.Errorf("%w: %w", ErrNoManifest, result.Err)
		}
	}
	if result.Err != nil && c.canceled() {
		return result.Err
	}
	result.EdgeTime = c.edgeTime
	_, err := c.step(result)
	signal(c.progress) // The time that the disk took is not the edge's silence.
	return err
}

func (c *connection) sendReports() error {
	result := machine.SendFinished{Err: c.dial()}
	if result.Err == nil {
		// The outbox is read after connecting, so that consent is checked at the last moment.
		effects, err := c.step(machine.SendStarted{})
		if err != nil || len(effects.Batch) == 0 {
			return err
		}
		if err := c.folder.Sync(); err != nil {
			return c.storageError(err)
		}
		result = c.sendBatch(effects.Batch)
	}
	result.EdgeTime, result.Canceled = c.edgeTime, c.canceled()
	_, err := c.step(result)
	return err
}

func (c *connection) sendBatch(batch []machine.Entry) machine.SendFinished {
	ready, passErr := c.prepareBatch(batch)
	result := machine.SendFinished{Batch: ready.sendable, Rejected: map[int]string{}}
	if len(ready.messages) > 0 {
		result.Acked, result.Err = c.edge.Send(c.ctx, ready.messages)
	}
	if rejected, ok := errors.AsType[*transport.RejectedError](result.Err); ok {
		maps.Copy(result.Rejected, rejected.Reasons)
	}
	for _, entry := range ready.overAllowance {
		result.Rejected[len(result.Batch)] = wallet.ErrAllowance.Error()
		result.Batch, passErr = append(result.Batch, entry), cmp.Or(passErr, wallet.ErrAllowance)
	}
	result.Err = errors.Join(result.Err, passErr)
	return result
}
