package bus

import (
	"slices"
	"time"
)

// The sources of reports. A metric window becomes final only when the watermark of each has passed it.
const (
	EdgeSource    = "edge"
	GatewaySource = "gateway"
)

// WatermarkKey holds a source's latest watermark in the status stream.
func WatermarkKey(source string) string { return "watermark." + source }

// WorkerKey holds an aggregator's heartbeat in the status stream.
func WorkerKey(id string) string { return "worker." + id }

// Watermark tells aggregators how far a source's relays have forwarded its reports. It holds no
// counts, because the length of the queue would reveal how many devices reported.
type Watermark struct {
	// Time is on the edge's clock. Every report that arrived in time for a deadline up to
	// then has reached the core, except in the Pending windows.
	Time    time.Time      `json:"time"`
	Pending []MetricWindow `json:"pending,omitempty"`
	// Closed lists the windows that were ended early, as of Time.
	Closed []MetricWindow `json:"closed,omitempty"`
	// Losses lists the known losses of reports that the source acknowledged.
	Losses []Loss `json:"losses,omitempty"`
	// Missed lists the windows that lack an MQTT report, because no intake took it before they ended.
	Missed []MetricWindow `json:"missed,omitempty"`
	// Receipt covers every batch that the source had forwarded at Time.
	Receipt Receipt `json:"receipt,omitzero"`
}

// Passed reports whether the source has forwarded every report that can count in a metric window.
func (w Watermark) Passed(window MetricWindow, deadline time.Time) bool {
	return (w.Time.After(deadline) || slices.Contains(w.Closed, window)) && !slices.Contains(w.Pending, window)
}
