package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/ohttp"
)

const (
	obliviousPrefix = "ohttp+"
	// An answer can be the largest manifest, plus its headers and encapsulation.
	maxObliviousAnswer = config.MaxManifestBytes + 64<<10
)

// obliviousTransport reaches the collector's gateway through a relay that speaks Oblivious HTTP.
type obliviousTransport struct{ *httpTransport }

func (o Options) gatewayKey() (ohttp.Key, error) {
	if len(o.GatewayKeys) == 0 {
		return ohttp.Key{}, errors.New("an Oblivious HTTP relay needs the gateway's key configuration; download it from the gateway, and bundle it as GatewayKeys")
	}
	return ohttp.ParseKeys(o.GatewayKeys)
}

func dialOblivious(_ context.Context, edge endpoint) (Transport, error) {
	key, err := edge.gatewayKey()
	if err != nil {
		return nil, err
	}
	relay := *edge.url
	relay.Scheme = strings.TrimPrefix(relay.Scheme, obliviousPrefix)
	roundTripper := &encapsulator{Transport: directHTTP(edge), relay: relay.String(), token: edge.Token, key: key}
	// The gateway has one target, so all devices use the same host name, which then reveals nothing about their relay.
	edge.url, edge.Token = &url.URL{Scheme: "https", Host: "gateway.invalid", Path: "/"}, ""
	inner := newHTTP(edge, roundTripper)
	inner.endToEnd = true
	return obliviousTransport{inner}, nil
}

// Send gives each report a request of its own. The collector opens the requests, and would
// otherwise learn which reports come from one device.
func (t obliviousTransport) Send(ctx context.Context, reports [][]byte) ([]bool, error) {
	return sendEach(reports, func(sealed []byte) error {
		_, err := t.httpTransport.Send(ctx, [][]byte{sealed})
		return err
	})
}

// encapsulator seals each request to the gateway and posts it to the relay.
type encapsulator struct {
	*http.Transport
	relay, token string
	key          ohttp.Key
}

func (c *encapsulator) RoundTrip(inner *http.Request) (*http.Response, error) {
	outer, exchange, err := c.encapsulate(inner)
	if err != nil {
		return nil, err
	}
	response, err := c.Transport.RoundTrip(outer)
	if err != nil {
		return nil, fmt.Errorf("reach the relay at %s: %w", outer.URL.Host, err)
	}
	// Only the gateway's encrypted answer can acknowledge or reject a report. The relay's own cannot.
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return &http.Response{StatusCode: response.StatusCode, Header: response.Header, Body: http.NoBody}, nil
	}
	answer, err := decapsulate(response, exchange)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: answer.Status, Header: answer.Header, ContentLength: -1, Body: io.NopCloser(bytes.NewReader(answer.Body))}, nil
}

func (c *encapsulator) encapsulate(inner *http.Request) (*http.Request, ohttp.Exchange, error) {
	defer inner.Body.Close()
	body, err := io.ReadAll(inner.Body)
	if err != nil {
		return nil, ohttp.Exchange{}, err
	}
	message := ohttp.Request{
		Method: inner.Method, Scheme: inner.URL.Scheme, Authority: inner.URL.Host, Path: inner.URL.Path,
		Header: http.Header{"Content-Type": inner.Header.Values("Content-Type")}, Body: body,
	}
	sealed, exchange, err := c.key.Seal(message.Marshal())
	if err != nil {
		return nil, exchange, err
	}
	outer, err := http.NewRequestWithContext(inner.Context(), http.MethodPost, c.relay, bytes.NewReader(sealed))
	if err != nil {
		return nil, exchange, err
	}
	outer.Header = commonHeader()
	outer.Header.Set("Content-Type", ohttp.RequestMediaType)
	if c.token != "" {
		outer.Header.Set("Authorization", "Bearer "+c.token)
	}
	return outer, exchange, nil
}

func decapsulate(response *http.Response, exchange ohttp.Exchange) (ohttp.Response, error) {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	sealed, err := io.ReadAll(io.LimitReader(response.Body, maxObliviousAnswer+1))
	switch {
	case err != nil:
		return ohttp.Response{}, err
	case len(sealed) > maxObliviousAnswer:
		return ohttp.Response{}, errManifestTooLarge
	case mediaType == "application/problem+json" && bytes.Contains(sealed, []byte("#ohttp-key")):
		return ohttp.Response{}, ohttp.ErrKey
	case response.StatusCode != http.StatusOK || mediaType != ohttp.ResponseMediaType:
		return ohttp.Response{}, fmt.Errorf("the relay answered %d %s with nothing from the gateway; check the relay's URL, and that the key configuration is this gateway's",
			response.StatusCode, http.StatusText(response.StatusCode))
	}
	message, err := exchange.Open(sealed)
	if err != nil {
		return ohttp.Response{}, err
	}
	return ohttp.ParseResponse(message)
}
