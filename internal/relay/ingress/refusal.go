package ingress

import (
	"fmt"
	"net/http"
	"time"

	"github.com/hushgram/hushgram/internal/relay/intake"
	"github.com/hushgram/hushgram/internal/report"
)

// These refuse an HTTP request before the intake has seen it.
var (
	notFound     = newRefusal(http.StatusNotFound, "not_found", "there is no such path; use "+report.ReportsPath+" or "+report.ManifestPath)
	wrongMethod  = newRefusal(http.StatusMethodNotAllowed, "wrong_method", "this path does not take that method; POST reports, and GET the manifest")
	unauthorized = newRefusal(http.StatusUnauthorized, "unauthorized", "the device token is missing or wrong; send it as Authorization: Bearer TOKEN")
	wrongType    = newRefusal(http.StatusUnsupportedMediaType, "wrong_type", "the Content-Type is unknown; use "+report.MediaType+" or "+report.ListMediaType)
	badList      = newRefusal(http.StatusBadRequest, report.Malformed, "the list is empty or cut short; put each report after its length in four bytes, big-endian")
	tooLarge     = newRefusal(http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf(
		"the body is too large; keep a report to %d KiB, and a list to %d reports and %d KiB", report.MaxSize>>10, maxListReports, maxListBytes>>10))
	// A body that did not arrive says nothing about its reports, so the sender must not give them up.
	stalled = &intake.Refusal{Reason: "timeout", Status: http.StatusRequestTimeout, RetryAfter: time.Second, Description: "the body did not arrive in full; send the same bytes again"}
)

func newRefusal(status int, reason report.Reason, description string) *intake.Refusal {
	return &intake.Refusal{Reason: reason, Status: status, Description: description}
}
