package gateway

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/ohttp"
	"github.com/hushgram/hushgram/internal/testbed"
)

func ask(g *Gateway, method, mediaType string, body []byte) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(method, Path, bytes.NewReader(body)), httptest.NewRecorder()
	request.Header = http.Header{"Content-Type": {mediaType}, "X-Forwarded-For": {"192.0.2.7"}}
	g.ServeHTTP(answer, request)
	return answer
}

func start(t *testing.T, rateLimit int, target http.HandlerFunc) (*Gateway, ohttp.Key) {
	keys, err := LoadKeys(t.TempDir())
	testbed.Check(t, err)
	g, err := New(Options{Keys: keys, Target: target, RateLimit: rateLimit})
	testbed.Check(t, err)
	answer := ask(g, http.MethodGet, "", nil)
	key, err := ohttp.ParseKeys(answer.Body.Bytes())
	if err != nil || answer.Header().Get("Content-Type") != ohttp.KeysMediaType {
		t.Fatalf("the keys came as %v, %v", answer.Header(), err)
	}
	return g, key
}

func exchange(t *testing.T, g *Gateway, key ohttp.Key, message []byte) ohttp.Response {
	sealed, secrets, err := key.Seal(message)
	testbed.Check(t, err)
	message, err = secrets.Open(ask(g, http.MethodPost, ohttp.RequestMediaType, sealed).Body.Bytes())
	testbed.Check(t, err)
	response, err := ohttp.ParseResponse(message)
	testbed.Check(t, err)
	return response
}

func TestTargetSeesNoSenderAndNoAuthority(t *testing.T) {
	g, key := start(t, 100, func(w http.ResponseWriter, r *http.Request) {
		if r.RemoteAddr+r.Host != "" || r.URL.String() != "/path" || !reflect.DeepEqual(r.Header, http.Header{"Content-Type": {"a/b"}}) {
			t.Errorf("the target got %+v", r)
		}
		w.Header().Set("Retry-After", "3")
		w.WriteHeader(http.StatusTeapot)
		_, _ = io.Copy(w, r.Body)
	})
	response := exchange(t, g, key, ohttp.Request{
		Method: "POST", Scheme: "https", Authority: "other.invalid", Path: "https://other.invalid/path?id=7",
		Header: http.Header{"Content-Type": {"a/b"}, "Cookie": {"id=7"}}, Body: []byte("body"),
	}.Marshal())
	if response.Status != http.StatusTeapot || string(response.Body) != "body" || response.Header.Get("Retry-After") != "3" {
		t.Errorf("the response is %+v", response)
	}
}

func TestBadRequestsNeverReachTheTarget(t *testing.T) {
	g, key := start(t, 100, func(http.ResponseWriter, *http.Request) { t.Error("the target was reached") })
	for _, message := range [][]byte{[]byte("rubbish"), ohttp.Request{Method: "GET", Path: "no slash"}.Marshal()} {
		if response := exchange(t, g, key, message); response.Status != http.StatusBadRequest {
			t.Errorf("%q got %d", message, response.Status)
		}
	}
	sealed, _, err := key.Seal(ohttp.Request{Method: "GET", Path: "/"}.Marshal())
	testbed.Check(t, err)
	expecting := ohttp.Request{Method: "POST", Path: "/", Header: http.Header{"Expect": {"100-Continue"}}}
	if response := exchange(t, g, key, expecting.Marshal()); response.Status != http.StatusExpectationFailed {
		t.Errorf("an expectation got %d", response.Status)
	}
	_, otherKey := start(t, 100, nil)
	forAnother, _, err := otherKey.Seal(expecting.Marshal())
	testbed.Check(t, err)
	for _, c := range []struct {
		answer *httptest.ResponseRecorder
		status int
		says   string
	}{
		{ask(g, http.MethodPost, ohttp.RequestMediaType, sealed[:len(sealed)-1]), http.StatusBadRequest, "#ohttp-key"},
		{ask(g, http.MethodPost, ohttp.RequestMediaType, forAnother), http.StatusBadRequest, "#ohttp-key"},
		{ask(g, http.MethodPost, ohttp.RequestMediaType, append([]byte{99}, sealed[1:]...)), http.StatusBadRequest, "#ohttp-key"},
		{ask(g, http.MethodPost, ohttp.RequestMediaType, make([]byte, maxRequestBytes+1)), http.StatusRequestEntityTooLarge, "KiB"},
		{ask(g, http.MethodPost, "text/plain", sealed), http.StatusUnsupportedMediaType, ohttp.RequestMediaType},
		{ask(g, http.MethodPut, ohttp.RequestMediaType, sealed), http.StatusMethodNotAllowed, "POST"},
	} {
		if c.answer.Code != c.status || !strings.Contains(c.answer.Body.String(), c.says) {
			t.Errorf("got %d %s, want %d and %q", c.answer.Code, c.answer.Body, c.status, c.says)
		}
	}
}

func TestRubbishCountsAgainstTheRate(t *testing.T) {
	g, _ := start(t, 1, nil)
	for range 100 {
		if answer := ask(g, http.MethodPost, ohttp.RequestMediaType, nil); answer.Code == http.StatusTooManyRequests && answer.Header().Get("Retry-After") != "" {
			return
		}
	}
	t.Error("no request was refused")
}

func TestKeyIsMadeOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "gateway")
	first, err := LoadKeys(dir)
	testbed.Check(t, err)
	if again, err := LoadKeys(dir); err != nil || len(again) != 1 || !again[0].Public().Equal(first[0].Public()) {
		t.Errorf("the second start has other keys, %v", err)
	}
}
