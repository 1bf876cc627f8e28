package transport_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/ohttp"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/producers/transport"
)

// dialRelay reaches a relay whose handler also has the gateway's key.
func dialRelay(t *testing.T, serve func(http.ResponseWriter, *http.Request, []*keystore.PrivateKey)) transport.Transport {
	key, err := keystore.GenerateKey(1, config.X25519)
	keys, listErr := ohttp.MarshalKeys([]config.PublicKey{key.Public()})
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, []*keystore.PrivateKey{key}) }))
	t.Cleanup(relay.Close)
	edge, dialErr := transport.Dial(t.Context(), transport.Options{URL: "ohttp+" + relay.URL + "/relay", Token: "rented", GatewayKeys: keys})
	if err := errors.Join(err, listErr, dialErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(edge.Close)
	return edge
}

func TestGatewayGetsEachReportAloneAndNoToken(t *testing.T) {
	edge := dialRelay(t, func(w http.ResponseWriter, r *http.Request, keys []*keystore.PrivateKey) {
		sealed, _ := io.ReadAll(r.Body)
		message, exchange, openErr := ohttp.Open(keys, sealed)
		inner, err := ohttp.ParseRequest(message)
		if errors.Join(openErr, err) != nil || r.URL.Path != "/relay" || r.Header.Get("Authorization") != "Bearer rented" || r.UserAgent() != "hushgram" ||
			inner.Path != report.ReportsPath || len(inner.Header) != 1 || inner.Header.Get("Content-Type") != report.MediaType {
			t.Errorf("the relay got %v, and the gateway %+v", r.Header, inner)
			return
		}
		status := map[string]int{"good": http.StatusNoContent, "bad": http.StatusBadRequest}[string(inner.Body)]
		sealed, _ = exchange.Seal(ohttp.Response{Status: status}.Marshal())
		w.Header().Set("Content-Type", ohttp.ResponseMediaType)
		_, _ = w.Write(sealed)
	})
	acked, err := edge.Send(t.Context(), [][]byte{[]byte("good"), []byte("bad"), []byte("good")})
	if rejected, ok := errors.AsType[*transport.RejectedError](err); !ok || !slices.Equal(rejected.Reports, []int{1}) || !slices.Equal(acked, []bool{true, false, true}) {
		t.Errorf("got %v, %v", acked, err)
	}
}

func TestRelayAloneCannotAcknowledgeOrRejectAReport(t *testing.T) {
	for _, c := range []struct {
		status          int
		mediaType, says string
	}{
		{http.StatusNoContent, "", "nothing from the gateway"},
		{http.StatusBadRequest, "", "nothing from the gateway"},
		{http.StatusRequestEntityTooLarge, "", "nothing from the gateway"},
		{http.StatusTemporaryRedirect, "", "nothing from the gateway"},
		{http.StatusOK, ohttp.ResponseMediaType, ohttp.ErrSeal.Error()},
		{http.StatusBadRequest, "application/problem+json", ohttp.ErrKey.Error()},
		{http.StatusForbidden, "", transport.ErrUnauthorized.Error()},
		{http.StatusTooManyRequests, "", (&transport.BusyError{RetryAfter: time.Minute}).Error()},
	} {
		edge := dialRelay(t, func(w http.ResponseWriter, _ *http.Request, _ []*keystore.PrivateKey) {
			w.Header().Set("Content-Type", c.mediaType)
			w.Header().Set("Location", "/elsewhere")
			w.Header().Set("Retry-After", "60")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, `{"type":"https://iana.org/assignments/http-problem-types#ohttp-key"}`)
		})
		acked, err := edge.Send(t.Context(), [][]byte{[]byte("good")})
		if _, rejected := errors.AsType[*transport.RejectedError](err); acked[0] || rejected || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%d %s gave %v, %v", c.status, c.mediaType, acked, err)
		}
	}
}

func TestObliviousHTTPNeedsBundledKeys(t *testing.T) {
	for keys, says := range map[string]string{"": "GatewayKeys", "<html>": "damaged"} {
		err := transport.Options{URL: "ohttp+https://relay.invalid", GatewayKeys: []byte(keys)}.Check()
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gave %v", keys, err)
		}
	}
}
