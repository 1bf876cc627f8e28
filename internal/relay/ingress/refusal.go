package ingress

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/hushgram/hushgram/internal/report"
)

// refusal is an answer other than success. Its reason is a Prometheus label.
type refusal struct {
	status  int
	reason  string
	message string
}

var (
	notFound     = &refusal{http.StatusNotFound, "not_found", "there is no such path; use " + report.ReportsPath + " or " + report.ManifestPath}
	wrongMethod  = &refusal{http.StatusMethodNotAllowed, "wrong_method", "this path does not take that method; POST reports, and GET the manifest"}
	unauthorized = &refusal{http.StatusUnauthorized, "unauthorized", "the device token is missing or wrong; send it as Authorization: Bearer TOKEN"}
	noCrowds     = &refusal{http.StatusBadRequest, string(report.Misrouted), "a crowd's reports need the shufflers; send them to the edge"}
	wrongType    = &refusal{http.StatusUnsupportedMediaType, "wrong_type", "the Content-Type is unknown; use " + report.MediaType + " or " + report.ListMediaType}
	tooLarge     = &refusal{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf(
		"the body is too large; keep a report to %d KiB, and a list to %d reports and %d KiB", report.MaxSize>>10, maxListReports, maxListBytes>>10)}
	rateLimited = &refusal{http.StatusTooManyRequests, "rate_limited", "too many reports are arriving; send the same bytes again later"}
	starting    = &refusal{http.StatusServiceUnavailable, "not_ready", "this ingress is not ready; try again later"}
	full        = &refusal{http.StatusServiceUnavailable, "full", "the report stream is full; send the same bytes again later"}
	down        = &refusal{http.StatusServiceUnavailable, "unavailable", "the report stream did not answer; send the same bytes again later"}
)

func malformed(cause error) *refusal {
	return &refusal{http.StatusBadRequest, string(report.Malformed), cause.Error()}
}

// NATS's codes for a stream at its limit, and for a server or an account out of space.
const (
	codeStoreFailed     jetstream.ErrorCode = 10077
	codeNoResources     jetstream.ErrorCode = 10023
	codeAccountExceeded jetstream.ErrorCode = 10002
)

func notStored(err error) *refusal {
	if refused, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch refused.ErrorCode {
		case codeStoreFailed, codeNoResources, codeAccountExceeded:
			return full
		}
	}
	return down
}

func (r *refusal) write(w http.ResponseWriter) {
	switch r {
	case rateLimited, starting: // the allowance is whole again after a second
		w.Header().Set("Retry-After", "1")
	case full, down:
		w.Header().Set("Retry-After", "10")
	}
	http.Error(w, r.message, r.status)
}
