package transport

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

// dialWebSocket reaches a WebSocket edge, through the proxy that net/http would use for the same host.
// The NATS client knows nothing of proxies, so it gets a tunnel in place of a socket.
func (e endpoint) dialWebSocket(ctx context.Context, network, address string) (net.Conn, error) {
	target := &url.URL{Scheme: "http", Host: address}
	if e.encrypted {
		target.Scheme = "https"
	}
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: target})
	switch {
	case err != nil:
		return nil, err
	case proxy == nil:
		return e.dialSocket(ctx, network, address)
	case proxy.Scheme != "http" && proxy.Scheme != "https":
		return nil, fmt.Errorf("WebSocket cannot use a %s proxy; give the edge's https:// URL, or an HTTP proxy", proxy.Scheme)
	}
	port := cmp.Or(proxy.Port(), map[string]string{"http": "80", "https": "443"}[proxy.Scheme])
	socket, err := e.dialSocket(ctx, network, net.JoinHostPort(proxy.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("reach the proxy: %w", err)
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	tunnel := socket
	if proxy.Scheme == "https" {
		trust := e.tls.Clone()
		trust.ServerName = proxy.Hostname()
		tunnel = tls.Client(socket, trust)
	}
	if err := openTunnel(tunnel, address, proxy.User); err != nil {
		socket.Close()
		return nil, fmt.Errorf("ask the proxy at %s for a tunnel: %w", proxy.Host, err)
	}
	return tunnel, nil
}

func openTunnel(socket net.Conn, address string, user *url.Userinfo) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: commonHeader()}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := socket.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
		return err
	}
	if err := request.Write(socket); err != nil {
		return err
	}
	// The edge says nothing before the client's handshake, so this reader takes no byte of the tunnel.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(socket, maxRefusalBytes)), request) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return err
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return socket.SetDeadline(time.Time{})
}
