package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/producers"
)

func (s *send) refused(cause error) error {
	hint := ""
	switch {
	case errors.Is(cause, producers.ErrAlreadyReported):
		hint = "\nTo play many devices, pass --new-device each time, or use `hushgram simulate`"
	case errors.Is(cause, producers.ErrOverCap), errors.Is(cause, producers.ErrOverBudget):
		hint = "\nThe caps are --report-cap, --daily-cap, --lifetime-cap and --delta-cap"
	case errors.Is(cause, producers.ErrNotAllowed) && !s.allowPublicLabel && !s.longitudinal && s.pinFile == "":
		hint = "\nTo allow it, pass --allow-public-dimension NAME for a dimension, --allow-crowd for a crowd, or --allow-public-label for a public label"
	case errors.Is(cause, producers.ErrUnknownMetric):
		hint = "\n`hushgram metrics` lists those that are published"
	}
	return fmt.Errorf("this value was not sent: %w%s", cause, hint)
}

// pointOutSurprises names what the SDK does without a word, such as counting what may be a typing error.
func (s *send) pointOutSurprises(manifest *config.Manifest) {
	metric, err := newestVersion(manifest, s.metric)
	if err != nil {
		return
	}
	value, err := metric.Parse(s.value)
	if err != nil {
		return
	}
	if metric.Type == config.TypeEnum && !slices.Contains(metric.Values, value.Text) {
		countedAs := "the catch-all"
		if metric.Closed {
			countedAs = "its default"
		}
		say("%s does not list %q, so the value counts as %s.", s.metric, value.Text, countedAs)
	}
	if metric.Crowd != nil && len(metric.Crowd.Encoder().Fragments(metric.CrowdText(value))) == 0 {
		say("The value is empty, or is not what %s matches, so a blank was sent in its place.", s.metric)
	}
	if metric.Crowd != nil && metric.Crowd.Fragments > 1 {
		say("The value went as %d fragments, which cost ε = %g together.", metric.Crowd.Fragments, metric.Cost())
	}
	if metric.Type == config.TypeMean && (value.Number < metric.Min || value.Number > metric.Max) {
		say("%s ranges from %g to %g, so the value counts as the nearer of those.", s.metric, metric.Min, metric.Max)
	}
	for _, flag := range value.Flags {
		if !slices.Contains(metric.Values, flag) {
			say("%s does not list the flag %q, which is not counted.", s.metric, flag)
		}
	}
	for _, dimension := range metric.Dimensions {
		if !slices.Contains(dimension.Values, value.Dimensions[dimension.Name]) {
			say("The value has no ;%s= that the metric lists, so it counts in that dimension's catch-all.", dimension.Name)
		}
	}
}

func (s *send) print(record producers.Record) error {
	start, end := record.WindowStart.UTC().Format(time.RFC3339), record.WindowEnd.UTC().Format(time.RFC3339)
	if s.format == "" {
		deed := "The edge acknowledged"
		if s.via != "" {
			deed = render.EscapeTerminal(s.via) + " published"
		}
		_, err := fmt.Printf("%s a report of %s at ε = %g, for the window %s to %s.\n", deed, record.Metric, record.Epsilon, start, end)
		return err
	}
	return render.Records(os.Stdout, s.format, struct {
		Metric      string            `json:"metric"`
		Outcome     producers.Outcome `json:"outcome"`
		Epsilon     float64           `json:"epsilon"`
		WindowStart string            `json:"window_start"`
		WindowEnd   string            `json:"window_end"`
	}{record.Metric, record.Outcome, record.Epsilon, start, end})
}
