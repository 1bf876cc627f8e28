package transport

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/hushgram/hushgram/internal/report"
)

// edgeAnswer is an acknowledgement or a refusal. An edge that is a plain JetStream stream gives only Stream and Sequence, or Error.
type edgeAnswer struct{ report.Answer }

// parseAnswer returns the zero answer for anything but an edge's JSON.
func parseAnswer(data []byte) (a edgeAnswer) {
	if json.Unmarshal(data, &a.Answer) != nil {
		return edgeAnswer{}
	}
	return a
}

// isRefusal reports whether the answer is the edge's own refusal. No page of a proxy has both of these fields.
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
	return fmt.Sprintf("%.200q", string(a.Reason)+": "+a.Error.Description)
}

// notStored is the error for a refusal that may be retried.
func (a edgeAnswer) notStored() error {
	err := fmt.Errorf("the edge did not store a report: %s", a.explanation())
	if a.RetryAfter > 0 {
		seconds := min(a.RetryAfter, int(maxRetryAfter/time.Second))
		return fmt.Errorf("%w: %w", err, &BusyError{RetryAfter: time.Duration(seconds) * time.Second})
	}
	return err
}

// unixTime returns the zero time if the edge gave none.
func unixTime(seconds int64) time.Time {
	if seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// noteTime passes on the time of an answer that is known to be the edge's own.
func (e endpoint) noteTime(t time.Time) {
	if !t.IsZero() {
		e.edgeTime(t)
	}
}
