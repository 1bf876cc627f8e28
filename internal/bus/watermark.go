package bus

import (
	"slices"
	"time"
)

// The sources of reports. A span becomes final only when the watermark of each has passed it.
const (
	EdgeSource    = "edge"
	GatewaySource = "gateway"
)

// WatermarkKey holds a source's latest watermark on the status shelf.
func WatermarkKey(source string) string { return "watermark." + source }

// WorkerKey holds an aggregator's heartbeat on the status shelf.
func WorkerKey(id string) string { return "worker." + id }

// Watermark is a relay's word on what its edge can no longer deliver in time. It holds no
// counts, because the depth of a queue is itself a result.
type Watermark struct {
	// Time is on the edge's clock. Every report that arrived in time for a deadline up to
	// then has reached the core, except in the Pending spans.
	Time    time.Time      `json:"time"`
	Pending []MetricWindow `json:"pending,omitempty"`
	// Closed lists the spans that were ended early, as of Time.
	Closed []MetricWindow `json:"closed,omitempty"`
	// Losses lists the known damage to the source's stream of reports.
	Losses []Loss `json:"losses,omitempty"`
}

// Passed reports whether the source has forwarded all that a span will ever count.
func (w Watermark) Passed(span MetricWindow, deadline time.Time) bool {
	return (w.Time.After(deadline) || slices.Contains(w.Closed, span)) && !slices.Contains(w.Pending, span)
}
