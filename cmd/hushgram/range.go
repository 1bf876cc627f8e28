package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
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
	if err := checkRange(r.from, r.to, "--from", "--to"); err != nil {
		return nil, err
	}
	windows, err := analyst.Windows(ctx, metric, r.from, r.to)
	if err == nil && r.finalOnly {
		windows, err = finalWindows(ctx, analyst, windows)
	}
	if err != nil || most < 1 {
		return windows, err
	}
	chosen, err := analyst.Last(ctx, windows, most)
	noteOverlapping(windows, chosen)
	return chosen, err
}

// noteOverlapping says how many windows were passed over in counting back, though they share the chosen ones' time.
func noteOverlapping(windows, chosen []streams.Window) {
	if len(chosen) == 0 {
		return
	}
	from, to, within := chosen[0].StartTime(), chosen[len(chosen)-1].EndTime(), 0
	for _, window := range windows {
		if window.Overlaps(from, to) {
			within++
		}
	}
	if within > len(chosen) {
		say("Windows of another length overlap those from %s, and are left out: %d. A range of times includes them.", from.Format(time.RFC3339), within-len(chosen))
	}
}

// checkRange refuses a range that holds no time. A zero time leaves that end open.
func checkRange(from, to time.Time, fromFlag, toFlag string) error {
	if to.IsZero() || from.Before(to) {
		return nil
	}
	return fmt.Errorf("%[2]s is not after %[1]s; the range ends just before %[2]s, so for one day give the next as %[2]s", fromFlag, toFlag)
}

// whyNoWindow explains a range in which a metric has no result.
func whyNoWindow(metric *config.Version) string {
	when := fmt.Sprintf("A window gets one with %d reports, or when it is final", int64(metric.MinBatch)+metric.HeldBack())
	switch {
	case metric.IsCrowd():
		when = "A crowd's window gets one when it is final, if it found a value or was closed by hand"
	case metric.Release == config.ReleaseFinal:
		when = "A window gets one when it is final"
	}
	return metric.Name + " has no result in this range. " + when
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
