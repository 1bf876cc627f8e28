package intake

import (
	"net/http"
	"time"

	"github.com/hushgram/hushgram/internal/report"
)

// Refusal is an answer other than success. It holds nothing that a sender chose.
type Refusal struct {
	// Reason is also a Prometheus label.
	Reason report.Reason
	// Status is the HTTP status. Released SDKs drop a report on 400 and 413, and keep it on any other.
	Status int
	// RetryAfter is the least time to wait before sending the same bytes again, or zero if there is none.
	RetryAfter  time.Duration
	Description string
}

// Retry reports whether the same bytes may be accepted later.
func (r *Refusal) Retry() bool {
	return r.Status != http.StatusBadRequest && r.Status != http.StatusRequestEntityTooLarge
}

func forGood(reason report.Reason, description string) *Refusal {
	return &Refusal{Reason: reason, Status: http.StatusBadRequest, Description: description}
}

func forNow(reason report.Reason, after time.Duration, description string) *Refusal {
	return &Refusal{Reason: reason, Status: http.StatusServiceUnavailable, RetryAfter: after, Description: description}
}

// Refusals that the ways in also give.
var (
	NotReady = forNow("not_ready", time.Second, "the edge is not ready; send the same bytes again later, and check that a relay is running")
	Busy     = &Refusal{"rate_limited", http.StatusTooManyRequests, time.Second, "too many reports are arriving; send the same bytes again later"}
)

var (
	malformed = forGood(report.Malformed, "the report has the wrong length or format; compare the client with the wire format")
	misrouted = forGood(report.Misrouted, "the report's subject or header does not match its metric and key; compare the client with the wire format")
	noCrowds  = forGood(report.Misrouted, "a crowd's reports need the shufflers; send them to the edge")
	late      = forGood(report.Late, "the report's window is past its deadline; raise the metric's `late` to give devices more time")
	// Sent again later, an early report would count in a window in which its value did not happen.
	early  = forGood(report.Early, "the report's window starts more than an hour from now; correct the device's clock")
	closed = forGood(report.Closed, "the report's window has been closed; report again in the next one")

	full        = forNow("full", 10*time.Second, "the report stream is full; send the same bytes again later")
	unavailable = forNow("unavailable", 10*time.Second, "the report stream did not answer; send the same bytes again later")
)

// unlisted holds the refusals of a report that the newest manifest does not list, and maybeListed
// those of an intake that cannot tell whether its manifest is the newest.
var unlisted, maybeListed = func() (final, tentative map[report.Reason]*Refusal) {
	final, tentative = map[report.Reason]*Refusal{}, map[report.Reason]*Refusal{}
	for reason, what := range map[report.Reason]string{report.UnknownMetric: "metric version", report.UnknownKey: "key", report.UnlistedWindow: "window"} {
		final[reason] = forGood(reason, "the manifest does not list the report's "+what+"; fetch the manifest again")
		tentative[reason] = forNow(reason, 10*time.Second, "the edge's manifest does not list the report's "+what+", and may be out of date; send the same bytes again later")
	}
	return final, tentative
}()

// Settled reports whether it would be useless to submit the very same bytes again. A report that lacks its pass needs new ones.
func (o Outcome) Settled() bool {
	return o.Refusal == nil || !o.Refusal.Retry() || o.Refusal == passNeeded
}

// Answer gives the outcome in the form that senders get, at a time from [Intake.Time].
func (o Outcome) Answer(now time.Time) report.Answer {
	if o.Refusal == nil {
		// The true sequence would tell every device how many reports the others send.
		return report.Answer{Stream: "REPORTS", Sequence: 1, Time: now.Unix()}
	}
	answer := report.Answer{
		Time:   now.Unix(),
		Error:  &report.AnswerError{Code: o.Refusal.Status, Description: o.Refusal.Description},
		Reason: o.Refusal.Reason, Retry: new(o.Refusal.Retry()), RetryAfter: int(o.Refusal.RetryAfter.Seconds()),
		RestStored: o.RestStored,
	}
	for i, refusal := range o.ByReport {
		if refusal != nil {
			answer.Refused = append(answer.Refused, report.RefusedReport{Index: i, Reason: refusal.Reason, Retry: refusal.Retry()})
		}
	}
	return answer
}

// refuse records that one of count reports is at fault. A refusal for good becomes that of the
// whole submission, because it makes a released SDK split its list and find the report.
func (o *Outcome) refuse(index, count int, refusal *Refusal) {
	if o.ByReport == nil {
		o.ByReport = make([]*Refusal, count)
	}
	o.ByReport[index] = refusal
	if o.Refusal == nil || o.Refusal.Retry() && !refusal.Retry() {
		o.Refusal = refusal
	}
}
