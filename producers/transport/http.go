package transport

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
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

func (t *httpTransport) Send(ctx context.Context, reports [][]byte) ([]bool, error) {
	u := upload{httpTransport: t, reports: reports, acked: make([]bool, len(reports)), rejected: map[int]string{}}
	var err error
	for from := 0; from < len(reports) && err == nil; {
		to := from + fitRequest(reports[from:])
		err = u.post(ctx, from, to)
		from = to
	}
	err = cmp.Or(err, u.postponed)
	if err != nil {
		err = fmt.Errorf("send reports: %w", err)
	}
	return u.acked, withRejected(err, u.rejected)
}

// upload is one call of Send.
type upload struct {
	*httpTransport
	reports  [][]byte
	acked    []bool
	rejected map[int]string
	// postponed says why a report must be sent again, when that did not keep others from being sent.
	postponed error
}

// post sends a range of the reports. It returns an error if sending more would be useless.
func (u *upload) post(ctx context.Context, from, to int) error {
	mediaType, body := encodeReports(u.reports[from:to])
	answer, err := u.call(ctx, http.MethodPost, report.ReportsPath, mediaType, body)
	if err != nil {
		return err
	}
	tooLarge := answer.status == http.StatusRequestEntityTooLarge
	switch refusal := parseAnswer(answer.body); {
	case answer.status == http.StatusNoContent:
		u.edge.noteTime(answer.date)
		for i := from; i < to; i++ {
			u.acked[i] = true
		}
	case !answer.blamesReports(refusal):
		return answer.unexpected()
	case to-from > 1: // Splitting the list in two isolates the bad reports, so that the others still get through.
		middle := (from + to) / 2
		if err := u.post(ctx, from, middle); err != nil {
			return err
		}
		return u.post(ctx, middle, to)
	case refusal.isFinal():
		u.edge.noteTime(refusal.time())
		u.rejected[from] = refusal.explanation()
	case refusal.isRefusal():
		u.edge.noteTime(refusal.time())
		u.postponed = refusal.notStored()
	case u.endToEnd, !hasRoute(body):
		u.rejected[from] = malformed
	case tooLarge:
		u.postponed = answer.unexpected()
	default: // A proxy or a firewall may have written this answer, so the report is kept.
		return answer.unexpected()
	}
	return nil
}

func hasRoute(sealed []byte) bool {
	_, err := report.ParseRoute(sealed)
	return err == nil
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
	date       time.Time
	retryAfter time.Duration
	body       []byte
}

// blamesReports reports whether an answer may be about the reports themselves, and not the token, the path or the edge's health.
func (a httpAnswer) blamesReports(refusal edgeAnswer) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge}, a.status) ||
		refusal.isRefusal() && slices.Contains([]int{http.StatusConflict, http.StatusGone, http.StatusUnprocessableEntity, http.StatusTooEarly}, a.status)
}

func (a httpAnswer) unexpected() error {
	if a.status == http.StatusUnauthorized || a.status == http.StatusForbidden {
		return ErrUnauthorized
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

// commonHeader is the same for every device and release. Firewalls commonly refuse a request that lacks these fields.
func commonHeader() http.Header { return http.Header{"User-Agent": {"hushgram"}, "Accept": {"*/*"}} }

func (t *httpTransport) exchange(ctx context.Context, method, path, mediaType string, body []byte) (httpAnswer, error) {
	request, err := http.NewRequestWithContext(ctx, method, t.edge.url.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return httpAnswer{}, err
	}
	request.Header = commonHeader()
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
