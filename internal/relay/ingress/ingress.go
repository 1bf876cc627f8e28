// Package ingress takes sealed reports by HTTP POST into the edge's stream, and serves the
// manifest. It never looks at a client's address, and stores a report's bytes alone.
//
// Begin with [New]: an [Ingress] is an http.Handler, and [Ingress.Run] keeps its manifest current.
package ingress

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// DefaultRateLimit is in reports a second, for all senders together.
const DefaultRateLimit = 50_000

const (
	maxConcurrentPosts = 1024
	manifestInterval   = 500 * time.Millisecond
	// A download of the manifest counts against the rate as one report for each so many bytes.
	manifestBytesPerReport = 4 << 10
)

// Options configure an ingress.
type Options struct {
	// Edge stores the reports, and Core has the manifest.
	Edge, Core *bus.Conn
	Signer     config.SignerKey
	// Token is the bearer token that all devices share. If it is empty, anyone may report.
	Token string
	// Accepting, if set, refuses reports for as long as it returns an error.
	Accepting func() error
	// RefuseCrowds is for a stream that no shuffler reads, where a crowd's reports would be dropped.
	RefuseCrowds bool
	// RateLimit is in reports a second. Zero means [DefaultRateLimit].
	RateLimit int
	Log       zerolog.Logger
	Registry  prometheus.Registerer
}

// Ingress serves [report.ReportsPath] and [report.ManifestPath].
type Ingress struct {
	options Options
	control *bus.Control
	limiter *rate.Limiter
	posts   *semaphore.Weighted
	stored  prometheus.Counter
	refused *prometheus.CounterVec
}

// New prepares an ingress, without using the network.
func New(options Options) *Ingress {
	perSecond := cmp.Or(options.RateLimit, DefaultRateLimit)
	factory := promauto.With(options.Registry)
	return &Ingress{
		options: options,
		control: bus.NewControl(options.Core, options.Signer),
		limiter: rate.NewLimiter(rate.Limit(perSecond), perSecond),
		posts:   semaphore.NewWeighted(maxConcurrentPosts),
		stored: factory.NewCounter(prometheus.CounterOpts{
			Name: "hushgram_ingress_stored_reports_total", Help: "Reports that came by HTTP and that the stream acknowledged, apart from those of crowds."}),
		refused: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "hushgram_ingress_refused_requests_total", Help: "HTTP requests that were refused, by reason."}, []string{"reason"}),
	}
}

// Run follows the manifest until the context ends. The last one is served while the core is down.
func (in *Ingress) Run(ctx context.Context) error {
	bus.Repeat(ctx, in.options.Log, "read the manifest", manifestInterval, func(ctx context.Context) error {
		_, err := in.control.Refresh(ctx)
		return err
	})
	return nil
}

// Ready returns nil once there is a manifest to serve.
func (in *Ingress) Ready() error {
	if in.control.Known() == nil {
		return errors.New("the HTTP ingress has no manifest yet")
	}
	return nil
}

func (in *Ingress) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Any site may embed the SDK: the token is a header, and there are no cookies to protect.
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Expose-Headers", "Retry-After")
	w.Header().Set("Cache-Control", "no-store")
	if refused := in.route(w, r); refused != nil {
		in.refused.WithLabelValues(refused.reason).Inc()
		refused.write(w)
	}
}

func (in *Ingress) route(w http.ResponseWriter, r *http.Request) *refusal {
	method, serve := http.MethodPost, in.takeReports
	switch r.URL.Path {
	case report.ReportsPath:
	case report.ManifestPath:
		method, serve = http.MethodGet, in.giveManifest
	default:
		return notFound
	}
	switch {
	case r.Method == http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Methods", method)
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
		w.Header().Set("Access-Control-Max-Age", "86400")
		w.WriteHeader(http.StatusNoContent)
		return nil
	case r.Method != method:
		w.Header().Set("Allow", method+", OPTIONS")
		return wrongMethod
	case !in.admits(r):
		w.Header().Set("WWW-Authenticate", "Bearer")
		return unauthorized
	}
	return serve(w, r)
}

func (in *Ingress) admits(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return in.options.Token == "" ||
		strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(token), []byte(in.options.Token)) == 1
}

// giveManifest sends no ETag and no Last-Modified: a device would echo either, and could be tagged by it.
func (in *Ingress) giveManifest(w http.ResponseWriter, _ *http.Request) *refusal {
	control := in.control.Known()
	if control == nil {
		return starting
	}
	if !in.limiter.AllowN(time.Now(), min(1+len(control.Signed)/manifestBytesPerReport, in.limiter.Burst())) {
		return rateLimited
	}
	w.Header().Set("Cache-Control", "private, max-age=60")
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(control.Signed)))
	_, _ = w.Write(control.Signed) // a device that has gone asks again
	return nil
}

func (in *Ingress) takeReports(w http.ResponseWriter, r *http.Request) *refusal {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	limit, known := bodyLimits[mediaType]
	switch {
	case !known:
		return wrongType
	case r.ContentLength > limit:
		return tooLarge
	case in.options.Accepting != nil && in.options.Accepting() != nil:
		return starting
	// The first report is paid for before the body is read, so that rubbish counts too.
	case !in.limiter.Allow() || !in.posts.TryAcquire(1):
		return rateLimited
	}
	defer in.posts.Release(1)

	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err != nil {
		return malformed(errors.New("the body was cut short"))
	}
	if int64(len(body)) > limit {
		return tooLarge
	}
	messages, refused := parseReports(mediaType, body)
	crowds := countCrowds(messages)
	switch {
	case refused != nil:
		return refused
	case crowds > 0 && in.options.RefuseCrowds:
		return noCrowds
	case len(messages) > in.limiter.Burst():
		return &refusal{tooLarge.status, tooLarge.reason, fmt.Sprintf("this ingress takes %d reports a second; send fewer at once", in.limiter.Burst())}
	case !in.limiter.AllowN(time.Now(), len(messages)-1):
		return rateLimited
	}
	if err := in.options.Edge.Store(r.Context(), messages); err != nil {
		return notStored(err)
	}
	// The number of a crowd's reports is a result without noise.
	in.stored.Add(float64(len(messages) - crowds))
	w.WriteHeader(http.StatusNoContent)
	return nil
}
