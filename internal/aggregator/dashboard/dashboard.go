// Package dashboard shows results over HTTP: a page, a JSON API with server-sent events, CSV, and
// Prometheus series. It reads only published histograms and the workers' heartbeats.
//
// Begin with [New]. docs/analysts.md describes the API.
package dashboard

import (
	"context"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams"
)

//go:embed page
var page embed.FS

// The trend is fetched with the token, and so is shown from a blob.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Options configure a dashboard.
type Options struct {
	// Core is a connection of the collector, since analysts cannot read the workers' heartbeats.
	Core   *bus.Conn
	Signer config.SignerKey
	// Token is the analyst's, which every request for data must carry.
	Token string
	// Ready, if set, says whether the process that serves the page can do its work.
	Ready func() error
}

type dashboard struct {
	token   string
	ready   func() error
	client  *streams.Client
	control *bus.Control
	results bus.DocumentStore
	status  bus.DocumentStore
	cache   *cache
	feeds   *feeds
}

// New returns the handler of the page and the API. Event streams end with the context.
func New(ctx context.Context, options Options) (http.Handler, error) {
	if options.Token == "" {
		return nil, errors.New("the page needs the analyst's token")
	}
	files, err := fs.Sub(page, "page")
	if err != nil {
		return nil, err
	}
	client := streams.NewClient(options.Core)
	d := &dashboard{
		token: options.Token, ready: options.Ready, client: client, control: bus.NewControl(options.Core, options.Signer),
		results: options.Core.Documents(bus.ResultsStream), status: options.Core.Documents(bus.StatusStream), cache: newCache(client),
	}
	d.feeds = &feeds{ctx: ctx, client: client, cache: d.cache, byMetric: map[string]*feed{}}

	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	for path, serve := range map[string]endpoint{
		"/api/v1/health":                     d.serveHealth,
		"/api/v1/metrics":                    d.serveMetrics,
		"/api/v1/metrics/{metric}/windows":   d.serveWindows,
		"/api/v1/metrics/{metric}/histogram": d.serveHistogram,
		"/api/v1/metrics/{metric}/events":    d.serveEvents,
		"/api/v1/metrics/{metric}/trend":     d.serveTrend,
		"/metrics":                           d.serveSeries,
	} {
		mux.Handle("GET "+path, d.authorized(serve))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	}), nil
}

// endpoint handles one path of the API. It returns an error only if it has written nothing.
type endpoint func(http.ResponseWriter, *http.Request) error

// statusError is an error with a status of its own. Any other error is reported as a 503.
type statusError struct {
	status  int
	Message string `json:"error"`
}

func (p *statusError) Error() string { return p.Message }

func statusErrorf(status int, format string, args ...any) error {
	return &statusError{status, fmt.Sprintf(format, args...)}
}

// authorized checks the analyst's token before it calls serve, and writes any error as JSON.
func (d *dashboard) authorized(serve endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var err error
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(token), []byte(d.token)) == 1 {
			err = serve(w, r)
		} else {
			w.Header().Set("WWW-Authenticate", "Bearer")
			err = statusErrorf(http.StatusUnauthorized, "the analyst's token is missing or wrong; send it as Authorization: Bearer TOKEN")
		}
		if err == nil {
			return
		}
		response, known := errors.AsType[*statusError](err)
		if !known {
			response = &statusError{http.StatusServiceUnavailable, fmt.Sprintf("cannot read results (%v); try again", err)}
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(response.status)
		_ = json.NewEncoder(w).Encode(response)
	}
}

func writeJSON[Body any](w http.ResponseWriter, body Body) error {
	data, err := json.Marshal(body)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(append(data, '\n')) // a client that has gone needs no error
	}
	return err
}
