// Package dashboard shows results over HTTP: a page, a JSON API with server-sent events, CSV, and
// Prometheus series. It reads only published results and the workers' heartbeats.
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
	"github.com/hushgram/hushgram/internal/audit"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams/histogram"
)

//go:embed page
var page embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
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
	// Deployment is what the audit says besides the metrics.
	Deployment audit.Deployment
}

type dashboard struct {
	token      string
	ready      func() error
	deployment audit.Deployment
	control    *bus.Control
	status     bus.DocumentStore
	reader     *reader
	points     *cache
	index      *index
	feeds      *feeds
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
	reader, control := newReader(options.Core), bus.NewControl(options.Core, options.Signer)
	d := &dashboard{
		token: options.Token, ready: options.Ready, deployment: options.Deployment,
		control: control, status: options.Core.Documents(bus.StatusStream), reader: reader, points: newCache(maxCachedPointBytes),
		index: &index{client: reader.client, results: reader.results, control: control, byMetric: map[string]listing{}},
		feeds: &feeds{ctx: ctx, core: options.Core, control: control, cache: reader.cache, byMetric: map[string]*feed{}},
	}

	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	for _, route := range d.routes() {
		mux.HandleFunc("GET "+route.path, func(w http.ResponseWriter, r *http.Request) { writeError(w, d.serve(route, w, r)) })
	}
	mux.HandleFunc("GET "+apiRoot, func(w http.ResponseWriter, r *http.Request) {
		writeError(w, notFoundf("there is no path %.200q; openapi.json lists them all", r.URL.Path))
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	}), nil
}

// statusError is an error with a status of its own. Any other error is reported as a 503.
type statusError struct {
	status  int
	Message string `json:"error"`
}

func (p *statusError) Error() string { return p.Message }

func statusErrorf(status int, format string, args ...any) error {
	return &statusError{status, fmt.Sprintf(format, args...)}
}

func badRequestf(format string, args ...any) error {
	return statusErrorf(http.StatusBadRequest, format, args...)
}

func notFoundf(format string, args ...any) error {
	return statusErrorf(http.StatusNotFound, format, args...)
}

// serve checks the analyst's token and the parameters before it calls the route.
func (d *dashboard) serve(route route, w http.ResponseWriter, r *http.Request) error {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(token), []byte(d.token)) != 1 {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return statusErrorf(http.StatusUnauthorized, "the analyst's token is missing or wrong; send it as Authorization: Bearer TOKEN")
	}
	checked, err := newRequest(r, route.parameters)
	if err != nil {
		return err
	}
	err = route.serve(w, checked)
	switch {
	case errors.Is(err, histogram.ErrBadQuestion):
		return badRequestf("%v", err)
	case errors.Is(err, bus.ErrNotFound):
		d.index.forget(checked.metric)
		return notFoundf("a window has just passed its retention; ask again, or choose later ones")
	}
	return err
}

// writeError writes an error as JSON, and does nothing for nil.
func writeError(w http.ResponseWriter, err error) {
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

func writeJSON[Body any](w http.ResponseWriter, body Body) error {
	data, err := json.Marshal(body)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(append(data, '\n')) // a client that has gone needs no error
	}
	return err
}
