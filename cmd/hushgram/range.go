package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/projectfile"
	"github.com/hushgram/hushgram/streams"
)

// windowRange holds the flags that choose a metric's windows.
type windowRange struct {
	from, to  time.Time
	last      string
	finalOnly bool
}

func (r *windowRange) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(timeFlag(&r.from), "from", "only windows that end after this date or time")
	flags.Var(timeFlag(&r.to), "to", "only windows that start before this date or time")
	flags.StringVar(&r.last, "last", "", "only the last `span`, such as 7d or 12h, or a number of windows")
	flags.BoolVar(&r.finalOnly, "final", false, "leave out windows that are not final")
	exclusive(cmd, "last", "from")
}

func (r *windowRange) chooseWindows(ctx context.Context, analyst *streams.Client, metric string) ([]streams.Window, error) {
	most, countErr := strconv.Atoi(r.last)
	if r.last != "" && most < 1 {
		length, err := projectfile.ParseDuration(r.last)
		if err != nil || countErr == nil {
			return nil, fmt.Errorf("--last is %.70q; give a span such as 7d or 12h, or a number of windows", r.last)
		}
		r.from = cmp.Or(r.to, time.Now()).Add(-length)
	}
	if !r.to.IsZero() && !r.from.Before(r.to) {
		return nil, errors.New("--to is not after --from; the range ends just before --to, so for one day give the next as --to")
	}
	windows, err := analyst.Windows(ctx, metric, r.from, r.to)
	if err == nil && r.finalOnly {
		windows, err = finalWindows(ctx, analyst, windows)
	}
	if most > 0 && len(windows) > most {
		windows = windows[len(windows)-most:]
	}
	return windows, err
}

func finalWindows(ctx context.Context, analyst *streams.Client, windows []streams.Window) (final []streams.Window, _ error) {
	for _, window := range windows {
		h, err := analyst.Histogram(ctx, window)
		if err != nil {
			return nil, err
		}
		if h.Final {
			final = append(final, window)
		}
	}
	return final, nil
}
