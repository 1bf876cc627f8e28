// Package streams gives analysts the results: live histograms and past windows.
//
// Begin with [Dial], then [Client.Subscribe] or [Client.Windows]. [Client.Estimate] adds windows up,
// and [Client.Compare] says whether two groups or ranges differ. The results themselves are
// described in package histogram.
package streams

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/packed"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Options say how to reach the core.
type Options struct {
	// URL is the core's NATS address, such as nats://127.0.0.1:4223.
	URL string
	// Token is the analyst's token.
	Token string
	// TLS is needed only for a private certificate authority.
	TLS *tls.Config
}

// Client reads results. It is safe for concurrent use, and reconnects by itself.
type Client struct {
	conn    *bus.Conn
	results bus.DocumentStore
	latest  bus.Latest
}

// Dial connects to the core as an analyst.
func Dial(options Options) (*Client, error) {
	conn, err := bus.Connect(bus.Endpoint{
		URL: options.URL, User: bus.AnalystUser, Token: options.Token, TLS: options.TLS, Guest: true, Log: zerolog.Nop(),
	})
	if err != nil {
		return nil, err
	}
	return NewClient(conn), nil
}

// NewClient is for Hushgram's own programs, which have a connection already. Others call [Dial].
func NewClient(core *bus.Conn) *Client {
	return &Client{conn: core, results: core.Documents(bus.ResultsStream), latest: bus.NewLatest(core)}
}

// Close ends the connection and every subscription.
func (c *Client) Close() { c.conn.Close() }

// Window is a window of a metric that has a histogram.
type Window = bus.MetricWindow

// Windows lists a metric's windows that have histograms and overlap [from, to), oldest first.
// A zero time leaves that side open.
func (c *Client) Windows(ctx context.Context, metric string, from, to time.Time) ([]Window, error) {
	return c.results.HistogramWindows(ctx, metric, from, to)
}

// Last picks the latest of some windows from [Client.Windows], and those before it, up to count in
// all. Where an edit of the windows' length has made them overlap, it picks some that do not.
func (c *Client) Last(ctx context.Context, windows []Window, count int) ([]Window, error) {
	if len(windows) == 0 || count < 1 {
		return nil, nil
	}
	latest, err := c.latest.Among(ctx, windows)
	if err != nil {
		return nil, err
	}
	return append(bus.WindowsBefore(windows, latest, count-1), latest), nil
}

// Histogram returns a window's latest histogram, whole.
func (c *Client) Histogram(ctx context.Context, window Window) (*histogram.Histogram, error) {
	document, err := c.results.Get(ctx, bus.HistogramKey(window.Metric, window.Period()))
	if err != nil {
		return nil, err
	}
	return decodeHistogram(document)
}

// AwaitFinal returns a window's histogram once it is final.
func (c *Client) AwaitFinal(ctx context.Context, window Window) (*histogram.Histogram, error) {
	for {
		document, err := c.results.Peek(ctx, bus.HistogramKey(window.Metric, window.Period()))
		if err == nil && len(document.Body) > 0 {
			// Peek gives a large histogram's top values only, which is enough to see whether it is final.
			top, err := decodeHistogram(document)
			if err != nil {
				return nil, err
			}
			if top.Final && document.Unread() == 0 {
				return top, nil
			}
			if top.Final {
				return c.Histogram(ctx, window)
			}
		}
		if c.conn.NATS.IsClosed() {
			return nil, err
		}
		if !bus.Sleep(ctx, 100*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}

// Tally returns the counters behind a window's latest histogram. Their type is internal and may
// change; analysts call [Client.Estimate].
func (c *Client) Tally(ctx context.Context, window Window) (analysis.Tally, error) {
	for {
		tally, err := c.tally(ctx, bus.FinalKey(window.Metric, window.Period()))
		if !errors.Is(err, bus.ErrNotFound) {
			return tally, err
		}
		// A live tally that says it is final is only a marker: the real one is being written.
		if tally, err = c.tally(ctx, bus.LiveKey(window.Metric, window.Period())); err != nil || !tally.Final {
			return tally, err
		}
		if !bus.Sleep(ctx, 100*time.Millisecond) {
			return analysis.Tally{}, ctx.Err()
		}
	}
}

func (c *Client) tally(ctx context.Context, key string) (tally analysis.Tally, _ error) {
	document, err := c.results.Get(ctx, key)
	if err != nil {
		return analysis.Tally{}, err
	}
	err = tally.UnmarshalBinary(document.Body)
	return tally, err
}

// Estimate adds windows up into one histogram. The options can roll a breakdown up, add up named
// values, and name candidates for a string metric that need not have been declared.
func (c *Client) Estimate(ctx context.Context, windows []Window, options histogram.Options) (*histogram.Histogram, error) {
	tallies, err := c.tallies(ctx, windows)
	if err != nil {
		return nil, err
	}
	sum, err := analysis.Estimate(tallies, options)
	if err != nil {
		return nil, err
	}
	lost, err := c.results.LostBetween(ctx, windows)
	sum.Incomplete = sum.Incomplete || lost
	return sum, err
}

// Compare gives the difference and the ratio between a baseline in the windows a, and the same
// figure in the windows b. To compare two groups, give the same windows twice and name the groups
// in the question. Two ranges must not overlap.
func (c *Client) Compare(ctx context.Context, a, b []Window, question histogram.Question) (*histogram.Comparison, error) {
	talliesA, err := c.tallies(ctx, a)
	talliesB := talliesA
	if err == nil && !slices.Equal(a, b) {
		talliesB, err = c.tallies(ctx, b)
	}
	if err != nil {
		return nil, err
	}
	comparison, err := analysis.Compare(talliesA, talliesB, question)
	if err != nil {
		return nil, err
	}
	for _, windows := range [][]Window{a, b} {
		lost, err := c.results.LostBetween(ctx, windows)
		if err != nil {
			return nil, err
		}
		comparison.Incomplete = comparison.Incomplete || lost
	}
	return comparison, nil
}

func (c *Client) tallies(ctx context.Context, windows []Window) ([]analysis.Tally, error) {
	var compactor analysis.Compactor
	tallies := make([]analysis.Tally, len(windows))
	for i, window := range windows {
		tally, err := c.Tally(ctx, window)
		if err != nil {
			return nil, err
		}
		tallies[i] = compactor.Add(tally)
	}
	return tallies, nil
}

// Manifest returns the collector's current manifest, if the signer signed it.
func (c *Client) Manifest(ctx context.Context, signer config.SignerKey) (*config.Manifest, error) {
	control, err := bus.NewControl(c.conn, signer).Refresh(ctx)
	if err != nil {
		return nil, err
	}
	return control.Manifest, nil
}

func decodeHistogram(document bus.Document) (*histogram.Histogram, error) {
	decoded, err := packed.Decode(document.Body)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", document.Key, err)
	}
	return decoded.Unpack(), nil
}
