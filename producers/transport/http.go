package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
)

const (
	maxRequestReports = 1000
	maxRequestBytes   = 1 << 20
	lengthSize        = 4
	maxRefusalBytes   = 16 << 10

	// When the edge is busy, a call retries after a few short waits. It leaves longer waits to its caller.
	busyRetries   = 3
	longestPause  = 2 * time.Second
	maxRetryAfter = 24 * time.Hour
	// requestLimit ends an exchange with an edge that answers a byte at a time.
	requestLimit = 5 * time.Minute
)

type httpTransport struct {
	lifetime
	edge endpoint
	// endToEnd means that no proxy can have written an answer, because it came encrypted from the gateway.
	endToEnd bool
	client   *http.Client
}

func dialHTTP(_ context.Context, edge endpoint) (Transport, error) {
	return newHTTP(edge, directHTTP(edge)), nil
}

// directHTTP reaches the endpoint's host, through the system's proxy if there is one.
func directHTTP(edge endpoint) *http.Transport {
	return &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		ProxyConnectHeader:    commonHeader(),
		DialContext:           edge.dialClientFirst,
		TLSClientConfig:       edge.tls,
		TLSHandshakeTimeout:   answerTimeout,
		ResponseHeaderTimeout: answerTimeout,
		IdleConnTimeout:       answerTimeout,
		MaxIdleConnsPerHost:   8,
	}
}

// newHTTP returns a transport that makes the edge's HTTP requests through roundTripper.
func newHTTP(edge endpoint, roundTripper http.RoundTripper) *httpTransport {
	return &httpTransport{lifetime: newLifetime(), edge: edge, client: &http.Client{
		Transport: roundTripper,
		Timeout:   requestLimit,
		// Following a redirect could reveal the device's address to the collector.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (t *httpTransport) Close() {
	t.cancel()
	t.client.CloseIdleConnections()
}

func (t *httpTransport) Manifest(ctx context.Context) ([]byte, error) {
	answer, err := t.call(ctx, http.MethodGet, report.ManifestPath, "", nil)
	if err == nil && answer.status != http.StatusOK {
		err = answer.unexpected()
	}
	if err != nil {
		return nil, fmt.Errorf("fetch the manifest: %w", err)
	}
	t.edge.noteTime(answer.date) // The time counts only if the caller finds the signature valid.
	return answer.body, nil
}

type httpAnswer struct {
	status     int
	date       time.Time
	retryAfter time.Duration
	body       []byte
}

func (a httpAnswer) unexpected() error {
	if a.status == http.StatusUnauthorized || a.status == http.StatusForbidden {
		return ErrUnauthorized
	}
	if refusal := parseAnswer(a.body); refusal.isRefusal() {
		return fmt.Errorf("the edge answered %d: %s", a.status, refusal.explanation())
	}
	return fmt.Errorf("the edge or a proxy answered %d %s; check the edge's URL", a.status, http.StatusText(a.status))
}

// call makes a request, and repeats it while the edge asks for a short wait.
func (t *httpTransport) call(ctx context.Context, method, path, mediaType string, body []byte) (httpAnswer, error) {
	if t.open.Err() != nil {
		return httpAnswer{}, ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.open, cancel)()
	for attempt := 0; ; attempt++ {
		answer, err := t.exchange(ctx, method, path, mediaType, body)
		if err != nil || answer.status != http.StatusTooManyRequests && answer.status != http.StatusServiceUnavailable {
			return answer, err
		}
		busy := &BusyError{RetryAfter: answer.retryAfter}
		// A refusal that names reports must reach the caller, so that the others can go.
		if attempt == busyRetries || len(parseAnswer(answer.body).Refused) > 0 || busy.RetryAfter > longestPause {
			return answer, busy
		}
		select {
		case <-time.After(busy.RetryAfter):
		case <-ctx.Done():
			return answer, errors.Join(busy, ctx.Err())
		}
	}
}

// commonHeader is the same for every device and release. Firewalls commonly refuse a request that lacks these fields.
func commonHeader() http.Header { return http.Header{"User-Agent": {"hushgram"}, "Accept": {"*/*"}} }

func (t *httpTransport) exchange(ctx context.Context, method, path, mediaType string, body []byte) (httpAnswer, error) {
	request, err := http.NewRequestWithContext(ctx, method, t.edge.url.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return httpAnswer{}, err
	}
	request.Header = commonHeader()
	// A report counts once however often it is sent, so net/http may send it again if the edge has just closed
	// an idle connection. A field without a value says so, and is not transmitted.
	request.Header["Idempotency-Key"] = nil
	if t.edge.Token != "" {
		request.Header.Set("Authorization", "Bearer "+t.edge.Token)
	}
	if mediaType != "" {
		request.Header.Set("Content-Type", mediaType)
	}
	response, err := t.client.Do(request)
	if err != nil {
		return httpAnswer{}, err
	}
	defer response.Body.Close()
	answer := httpAnswer{status: response.StatusCode, date: parseDate(response.Header.Get("Date"))}
	answer.retryAfter = parseRetryAfter(response.Header.Get("Retry-After"), cmp.Or(answer.date, time.Now()))
	if method != http.MethodGet || answer.status != http.StatusOK {
		answer.body, _ = io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // A body that is cut short is not the edge's refusal.
		return answer, nil
	}
	answer.body, err = io.ReadAll(io.LimitReader(response.Body, config.MaxManifestBytes+1))
	if len(answer.body) > config.MaxManifestBytes {
		return httpAnswer{}, errManifestTooLarge
	}
	return answer, err
}

// parseDate returns the zero time for anything but an HTTP date.
func parseDate(header string) time.Time {
	date, _ := http.ParseTime(header)
	return date
}

// parseRetryAfter reads a number of seconds or a date. Anything else counts as one second.
func parseRetryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date := parseDate(header); !date.IsZero() {
		return min(max(date.Sub(now), time.Second), maxRetryAfter)
	}
	return time.Second
}
