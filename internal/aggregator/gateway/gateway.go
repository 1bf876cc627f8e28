// Package gateway is the collector's Oblivious HTTP gateway (RFC 9458), so that a rented relay
// can be the second operator. It hands each request to one handler in this process, whatever
// authority the request names, and opens no connection.
//
// Begin with [LoadKeys] and [New].
package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/ohttp"
)

// Path is where RFC 9540 expects a gateway. The root serves the same.
const Path = "/.well-known/ohttp-gateway"

const (
	// The largest list of reports, with room for fields, padding and the encapsulation.
	maxRequestBytes = 1<<20 + 64<<10
	// Sealing a response takes several copies of it, so only a few large ones are made at once.
	largeResponseBytes, maxLargeResponses = 4 << 10, 2

	keyProblem = `{"type":"https://iana.org/assignments/http-problem-types#ohttp-key","title":"the request does not open with this gateway's keys; bundle its current key configuration"}`
)

// Options configure a gateway.
type Options struct {
	// Keys open requests. The last is the one that new clients prefer.
	Keys []*keystore.PrivateKey
	// Target answers every request.
	Target http.Handler
	// RateLimit is how many requests a second are opened.
	RateLimit int
	Registry  prometheus.Registerer
}

// Gateway answers a GET with its key configuration, and a POST with an encapsulated response. It
// relies on a [fair.Guard] to bound memory, and to name senders, who are relays and not devices.
type Gateway struct {
	options Options
	keyList []byte
	rate    *fair.Rate
	large   chan struct{}
	refused *prometheus.CounterVec
}

// New prepares a gateway.
func New(options Options) (*Gateway, error) {
	var public []config.PublicKey
	for _, key := range slices.Backward(options.Keys) {
		public = append(public, key.Public())
	}
	keyList, err := ohttp.MarshalKeys(public)
	return &Gateway{
		options: options,
		keyList: keyList,
		rate:    fair.NewRate(options.RateLimit),
		large:   make(chan struct{}, maxLargeResponses),
		refused: promauto.With(options.Registry).NewCounterVec(prometheus.CounterOpts{
			Name: "hushgram_gateway_refused_requests_total", Help: "Requests that the gateway refused in the clear, by status."}, []string{"status"}),
	}, err
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case r.URL.Path != Path && r.URL.Path != "/":
		g.refuse(w, http.StatusNotFound, "there is no such path; the gateway is at "+Path)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		w.Header().Set("Content-Type", ohttp.KeysMediaType)
		w.Header().Set("Cache-Control", "public, max-age=3600")
		_, _ = w.Write(g.keyList)
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", "GET, HEAD, POST")
		g.refuse(w, http.StatusMethodNotAllowed, "the gateway does not take that method; GET its keys, or POST a request")
	case mediaType != ohttp.RequestMediaType:
		g.refuse(w, http.StatusUnsupportedMediaType, "the Content-Type is unknown; use "+ohttp.RequestMediaType)
	case !g.rate.Allow(fair.SenderOf(r.Context()), 1):
		w.Header().Set("Retry-After", "1")
		g.refuse(w, http.StatusTooManyRequests, "too many requests are arriving; try again later")
	default:
		g.exchange(w, r)
	}
}

func (g *Gateway) exchange(w http.ResponseWriter, r *http.Request) {
	sealed, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		g.refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is too large; keep it to %d KiB", maxRequestBytes>>10))
		return
	}
	if err != nil {
		g.refuse(w, http.StatusRequestTimeout, "the body did not arrive in full; send the request again")
		return
	}
	request, exchange, err := ohttp.Open(g.options.Keys, sealed)
	// Another gateway's key can have the same id, and then looks like damage.
	if err != nil {
		g.count(http.StatusBadRequest)
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, keyProblem)
		return
	}

	// From here on, every answer is encapsulated (RFC 9458, section 5.2).
	answer := &recorder{Response: ohttp.Response{Status: http.StatusOK, Header: http.Header{}}, large: g.large}
	g.forward(r.Context(), answer, request)
	sealed, err = exchange.Seal(answer.Marshal())
	answer.release()
	if err != nil {
		g.refuse(w, http.StatusInternalServerError, err.Error())
		return
	}
	w.Header().Set("Content-Type", ohttp.ResponseMediaType)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", fmt.Sprint(len(sealed)))
	_, _ = w.Write(sealed) // A device that gets no answer sends again.
}

// forward gives the target nothing of the outer request, and of the inner fields only the body's type.
func (g *Gateway) forward(ctx context.Context, answer http.ResponseWriter, message []byte) {
	inner, err := ohttp.ParseRequest(message)
	if err != nil {
		http.Error(answer, err.Error(), http.StatusBadRequest)
		return
	}
	// RFC 9458, section 5.1: an encapsulated exchange has no way to send the 100 first.
	if strings.Contains(strings.ToLower(strings.Join(inner.Header.Values("Expect"), ",")), "100-continue") {
		http.Error(answer, "Oblivious HTTP does not allow Expect: 100-continue; leave that field out", http.StatusExpectationFailed)
		return
	}
	target, err := url.ParseRequestURI(inner.Path)
	if err != nil {
		http.Error(answer, "the request's path is malformed", http.StatusBadRequest)
		return
	}
	request := &http.Request{
		Method: inner.Method, URL: &url.URL{Path: target.Path},
		Header: http.Header{"Content-Type": {inner.Header.Get("Content-Type")}},
		Body:   io.NopCloser(bytes.NewReader(inner.Body)), ContentLength: int64(len(inner.Body)),
	}
	g.options.Target.ServeHTTP(answer, request.WithContext(ctx))
}

func (g *Gateway) refuse(w http.ResponseWriter, status int, message string) {
	g.count(status)
	http.Error(w, message, status)
}

func (g *Gateway) count(status int) { g.refused.WithLabelValues(fmt.Sprint(status)).Inc() }

// recorder collects the target's response.
type recorder struct {
	ohttp.Response
	// large holds a value for each large response that is being made, and isLarge says that one is this recorder's.
	large   chan struct{}
	isLarge bool
}

func (r *recorder) Header() http.Header    { return r.Response.Header }
func (r *recorder) WriteHeader(status int) { r.Status = status }

func (r *recorder) Write(data []byte) (int, error) {
	if !r.isLarge && len(r.Body)+len(data) > largeResponseBytes {
		r.large <- struct{}{}
		r.isLarge = true
	}
	r.Body = append(r.Body, data...)
	return len(data), nil
}

func (r *recorder) release() {
	r.Body = nil
	if r.isLarge {
		<-r.large
	}
}
