// Package ingress holds the ways in to the edge. Each turns its protocol's messages into
// submissions for the intake, sends back the answers, and serves the manifest.
//
// Begin with [NewHTTP] or [NewNATS].
package ingress

import (
	"cmp"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/relay/intake"
	"github.com/hushgram/hushgram/internal/report"
)

// DefaultRateLimit is in reports a second, for all senders together.
const DefaultRateLimit = 50_000

const (
	// A download of the manifest counts against the rate as one report for each so many bytes.
	manifestBytesPerReport = 4 << 10
	// All readers share the manifest. Written in pieces, it is not charged to each as its own memory.
	manifestWriteSize = 32 << 10
)

// HTTPOptions configure the way in by HTTP.
type HTTPOptions struct {
	Intake *intake.Intake
	// Token is the bearer token that all devices share. If it is empty, anyone may report.
	Token string
	// RateLimit is in reports a second. Zero means [DefaultRateLimit].
	RateLimit int
	Registry  prometheus.Registerer
}

// HTTP serves [report.ReportsPath] and [report.ManifestPath], directly or behind the Oblivious HTTP gateway.
// It relies on a [fair.Guard] to name senders and to bound memory.
type HTTP struct {
	intake  *intake.Intake
	token   string
	rate    *fair.Rate
	refused *prometheus.CounterVec
}

// NewHTTP returns the handler.
func NewHTTP(options HTTPOptions) *HTTP {
	return &HTTP{
		intake: options.Intake,
		token:  options.Token,
		rate:   fair.NewRate(cmp.Or(options.RateLimit, DefaultRateLimit)),
		refused: promauto.With(options.Registry).NewCounterVec(prometheus.CounterOpts{
			Name: "hushgram_ingress_refused_requests_total", Help: "HTTP requests that were refused, by reason."}, []string{"reason"}),
	}
}

func (h *HTTP) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	now := h.intake.Time()
	// Any site may embed the SDK: the token is a header, and there are no cookies to protect.
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Expose-Headers", "Retry-After, Date")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
	outcome := h.route(w, r)
	if outcome.Refusal == nil {
		return
	}
	h.refused.WithLabelValues(string(outcome.Refusal.Reason)).Inc()
	answer := outcome.Answer(now)
	if answer.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(answer.RetryAfter))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(outcome.Refusal.Status)
	_ = json.NewEncoder(w).Encode(answer) // A device that gets no answer sends again.
}

func refuse(refusal *intake.Refusal) intake.Outcome { return intake.Outcome{Refusal: refusal} }

// route writes the response of a request that succeeds, and otherwise only returns the refusal.
func (h *HTTP) route(w http.ResponseWriter, r *http.Request) intake.Outcome {
	methods, serve := []string{http.MethodPost}, h.takeReports
	switch r.URL.Path {
	case report.ReportsPath:
	case report.ManifestPath:
		methods, serve = []string{http.MethodGet, http.MethodHead}, h.giveManifest
	default:
		return refuse(notFound)
	}
	switch {
	case r.Method == http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Methods", strings.Join(methods, ", "))
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
		w.Header().Set("Access-Control-Max-Age", "86400")
		w.WriteHeader(http.StatusNoContent)
		return intake.Outcome{}
	case !slices.Contains(methods, r.Method):
		w.Header().Set("Allow", strings.Join(methods, ", ")+", OPTIONS")
		return refuse(wrongMethod)
	case !h.authorized(r):
		w.Header().Set("WWW-Authenticate", "Bearer")
		return refuse(unauthorized)
	}
	return serve(w, r)
}

func (h *HTTP) authorized(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return h.token == "" || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(token), []byte(h.token)) == 1
}

// giveManifest sends no ETag and no Last-Modified: a device would echo either, and could be tagged by it.
func (h *HTTP) giveManifest(w http.ResponseWriter, r *http.Request) intake.Outcome {
	signed := h.intake.Manifest(r.Context())
	if signed == nil {
		return refuse(intake.NotReady)
	}
	body := signed
	if r.Method == http.MethodHead {
		body = nil
	}
	if !h.rate.Allow(fair.SenderOf(r.Context()), min(1+len(body)/manifestBytesPerReport, 1+h.rate.PerSecond()/2)) {
		return refuse(intake.Busy)
	}
	w.Header().Set("Cache-Control", "private, max-age=60")
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(signed)))
	for piece := range slices.Chunk(body, manifestWriteSize) {
		_, _ = w.Write(piece) // A device that has gone asks again.
	}
	return intake.Outcome{}
}

func (h *HTTP) takeReports(w http.ResponseWriter, r *http.Request) intake.Outcome {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	limit, known := bodyLimits[mediaType]
	sender := fair.SenderOf(r.Context())
	switch {
	case !known:
		return refuse(wrongType)
	case r.ContentLength > limit:
		return refuse(tooLarge)
	// The first report is paid for before the body is read, so that junk counts too.
	case !h.rate.Allow(sender, 1):
		return refuse(intake.Busy)
	}

	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err != nil {
		return refuse(stalled)
	}
	if int64(len(body)) > limit {
		return refuse(tooLarge)
	}
	reports, refusal := splitBody(mediaType, body)
	switch {
	case refusal != nil:
		return refuse(refusal)
	case len(reports) > h.rate.PerSecond():
		return refuse(newRefusal(tooLarge.Status, tooLarge.Reason, fmt.Sprintf("this ingress takes %d reports a second; send fewer at once", h.rate.PerSecond())))
	case len(reports) > 1 && !h.rate.Allow(sender, len(reports)-1):
		return refuse(intake.Busy)
	}
	answered := make(chan intake.Outcome, 1)
	h.intake.Submit(intake.Submission{Reports: reports, Sender: sender}, func(outcome intake.Outcome) { answered <- outcome })
	outcome := <-answered
	if outcome.Refusal == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return outcome
}
