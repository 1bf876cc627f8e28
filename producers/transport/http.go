package transport

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
)

const (
	maxRequestReports = 1000
	maxRequestBytes   = 1 << 20
	lengthSize        = 4

	// When the edge is busy, a call retries after a few short waits. It leaves longer waits to its caller.
	busyRetries   = 3
	longestPause  = 2 * time.Second
	maxRetryAfter = 24 * time.Hour
	// requestLimit ends an exchange with an edge that answers a byte at a time.
	requestLimit = 5 * time.Minute
)

type httpTransport struct {
	lifetime
	base   *url.URL
	token  string
	client *http.Client
}

func dialHTTP(_ context.Context, edge endpoint) (Transport, error) {
	return newHTTP(edge.url, edge.Token, directHTTP(edge)), nil
}

// directHTTP reaches the endpoint's host, through the system's proxy if there is one.
func directHTTP(edge endpoint) *http.Transport {
	return &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           edge.dialClientFirst,
		TLSClientConfig:       edge.tls,
		TLSHandshakeTimeout:   answerTimeout,
		ResponseHeaderTimeout: answerTimeout,
		IdleConnTimeout:       answerTimeout,
		MaxIdleConnsPerHost:   8,
	}
}

// newHTTP returns a transport that makes the edge's HTTP requests through roundTripper.
func newHTTP(base *url.URL, token string, roundTripper http.RoundTripper) *httpTransport {
	return &httpTransport{lifetime: newLifetime(), base: base, token: token, client: &http.Client{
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
	return answer.body, nil
}

func (t *httpTransport) Send(ctx context.Context, reports [][]byte) ([]bool, error) {
	acked := make([]bool, len(reports))
	var rejected []int
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	var post func(from, to int) error
	post = func(from, to int) error {
		mediaType, body := encodeReports(reports[from:to])
		answer, err := t.call(ctx, http.MethodPost, report.ReportsPath, mediaType, body)
		switch {
		case err != nil:
			return err
		case answer.status == http.StatusNoContent:
			for i := from; i < to; i++ {
				acked[i] = true
			}
			return nil
		case answer.status != http.StatusBadRequest && answer.status != http.StatusRequestEntityTooLarge:
			return answer.unexpected()
		case to-from == 1:
			rejected = append(rejected, from)
			return nil
		}
		// Splitting the list in two isolates the bad reports, so that the others still get through.
		middle := (from + to) / 2
		if err := post(from, middle); err != nil {
			return err
		}
		return post(middle, to)
	}
	for from := 0; from < len(reports); {
		to := from + fitRequest(reports[from:])
		if err := post(from, to); err != nil {
			if !connected.Load() {
				err = &UnsentError{err}
			}
			return acked, withRejected(fmt.Errorf("send reports: %w", err), rejected)
		}
		from = to
	}
	return acked, withRejected(nil, rejected)
}

// fitRequest returns how many of the reports go in one request, which is at least one.
func fitRequest(reports [][]byte) int {
	size := 0
	for i, sealed := range reports {
		size += lengthSize + len(sealed)
		if i == maxRequestReports || i > 0 && size > maxRequestBytes {
			return i
		}
	}
	return len(reports)
}

func encodeReports(reports [][]byte) (mediaType string, body []byte) {
	if len(reports) == 1 {
		return report.MediaType, reports[0]
	}
	for _, sealed := range reports {
		body = append(binary.BigEndian.AppendUint32(body, uint32(len(sealed))), sealed...)
	}
	return report.ListMediaType, body
}

type httpAnswer struct {
	status     int
	retryAfter time.Duration
	body       []byte
}

func (a httpAnswer) unexpected() error {
	if a.status == http.StatusUnauthorized || a.status == http.StatusForbidden {
		return ErrUnauthorized
	}
	return fmt.Errorf("the edge answered %d %s; check its URL", a.status, http.StatusText(a.status))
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
		if attempt == busyRetries || busy.RetryAfter > longestPause {
			return answer, busy
		}
		select {
		case <-time.After(busy.RetryAfter):
		case <-ctx.Done():
			return answer, errors.Join(busy, ctx.Err())
		}
	}
}

func (t *httpTransport) exchange(ctx context.Context, method, path, mediaType string, body []byte) (httpAnswer, error) {
	request, err := http.NewRequestWithContext(ctx, method, t.base.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return httpAnswer{}, err
	}
	request.Header.Set("User-Agent", "") // An empty value stops net/http from sending this header.
	if t.token != "" {
		request.Header.Set("Authorization", "Bearer "+t.token)
	}
	if mediaType != "" {
		request.Header.Set("Content-Type", mediaType)
	}
	response, err := t.client.Do(request)
	if err != nil {
		return httpAnswer{}, err
	}
	defer response.Body.Close()
	answer := httpAnswer{status: response.StatusCode, retryAfter: parseRetryAfter(response.Header.Get("Retry-After"))}
	if method != http.MethodGet || answer.status != http.StatusOK {
		return answer, nil
	}
	answer.body, err = io.ReadAll(io.LimitReader(response.Body, config.MaxManifestBytes+1))
	if len(answer.body) > config.MaxManifestBytes {
		return httpAnswer{}, errManifestTooLarge
	}
	return answer, err
}

// parseRetryAfter reads a number of seconds or a date. Anything else counts as one second.
func parseRetryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(date), time.Second), maxRetryAfter)
	}
	return time.Second
}
