package transport

import (
	"encoding/json"
	"fmt"
	"time"
)

// edgeAnswer is the JSON of an acknowledgement or a refusal. An edge that is a plain JetStream
// stream gives only Stream and Sequence, or Error.
type edgeAnswer struct {
	Stream   string `json:"stream"`
	Sequence uint64 `json:"seq"`
	Error    *struct {
		Description string `json:"description"`
	} `json:"error"`
	// Reason and Retry are both set in the edge's own refusals, and in no page of a proxy.
	Reason string `json:"reason"`
	Retry  *bool  `json:"retry"`
	// Time is the edge's time in Unix seconds.
	Time int64 `json:"time"`
}

// parseAnswer returns the zero answer for anything but an edge's JSON.
func parseAnswer(data []byte) (a edgeAnswer) {
	if json.Unmarshal(data, &a) != nil {
		return edgeAnswer{}
	}
	return a
}

func (a edgeAnswer) isRefusal() bool { return a.Reason != "" && a.Retry != nil }

// isFinal reports whether the edge will never take the report.
func (a edgeAnswer) isFinal() bool { return a.isRefusal() && !*a.Retry }

func (a edgeAnswer) isAcknowledgement() bool {
	return a.Error == nil && !a.isRefusal() && a.Stream != "" && a.Sequence > 0
}

// explanation is the edge's reason, quoted so that it is safe to print.
func (a edgeAnswer) explanation() string {
	switch {
	case a.Error == nil || a.Error.Description == "":
		return fmt.Sprintf("%.50q", a.Reason)
	case a.Reason == "":
		return fmt.Sprintf("%.200q", a.Error.Description)
	}
	return fmt.Sprintf("%.200q", a.Reason+": "+a.Error.Description)
}

func (a edgeAnswer) notStored() error {
	return fmt.Errorf("the edge did not store a report: %s", a.explanation())
}

func (a edgeAnswer) time() time.Time {
	if a.Time <= 0 {
		return time.Time{}
	}
	return time.Unix(a.Time, 0)
}

// noteTime passes on the time of an answer that is known to be the edge's own.
func (e endpoint) noteTime(t time.Time) {
	if !t.IsZero() {
		e.edgeTime(t)
	}
}
