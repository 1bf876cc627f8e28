package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/hushgram/hushgram/internal/testbed"
)

const loopback = "127.0.0.1"

func local(port string) string { return net.JoinHostPort(loopback, port) }

var monitorClient = &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Get fetches a page of the process's monitor, such as /metrics.
func (p *Process) Get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.Monitor+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := monitorClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s%s: %s: %s", p.Name, path, response.Status, body)
	}
	return body, err
}

// monitorAt gives the process a monitor, and returns its address.
func (p *Process) monitorAt(readiness string) string {
	address := local(testbed.FreePort())
	p.Monitor = "http://" + address
	p.ready = func(ctx context.Context) error {
		_, err := p.Get(ctx, readiness)
		return err
	}
	return address
}

func allReady(ctx context.Context, processes ...*Process) error {
	for _, process := range processes {
		if err := process.Ready(ctx); err != nil {
			return err
		}
	}
	return nil
}
