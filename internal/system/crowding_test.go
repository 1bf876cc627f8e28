//go:build !race

// This test sets the edge's speed against a flooder's in one process. The race detector slows the two
// unevenly, so `task test` runs it without.

package system_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/ohttp"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

// flood repeats an action on several goroutines until stop is called. It returns once the action has run for the first time.
func flood(ctx context.Context, goroutines int, action func(context.Context)) (stop func()) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	action(ctx)
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() {
			for ctx.Err() == nil {
				action(ctx)
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func postFrom(client *http.Client, url, token, mediaType string, bodies ...[]byte) func(context.Context) {
	return func(ctx context.Context) {
		for _, body := range bodies {
			request := testbed.Must(http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body)))
			// Without a proxy, the edge must ignore the forwarded address.
			request.Header = http.Header{"Content-Type": {mediaType}, "Authorization": {"Bearer " + token}, "X-Forwarded-For": {"127.0.0.1"}}
			if response, err := client.Do(request); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
		}
	}
}

func TestOneAddressCannotCrowdOutAnother(t *testing.T) {
	p := startEveryWay(t, activity, config.Settings{RateLimit: 1000})
	reports, _ := p.seal(1 + 4*100)
	repeated, honest, junk := reports[0], reports[1:], make([]byte, 100<<10)
	client := &http.Client{Transport: &http.Transport{DialContext: flooder.DialContext, MaxIdleConnsPerHost: 8}}
	defer client.CloseIdleConnections()
	list := append(binary.BigEndian.AppendUint32(nil, uint32(len(repeated))), repeated...)
	// A report for a version that nobody lists waits at the intake, and so fills a queue.
	unlisted := slices.Concat(repeated, junk)
	unlisted[5]++
	unlistedSubject := testbed.Must(report.ParseRoute(unlisted)).Subject()
	publish := func(service system.Service) func(context.Context) {
		conn := p.connect(p.URL(service), report.DeviceUser, system.DeviceToken, nats.SetCustomDialer(flooder), nats.Name(rand.Text()),
			nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond), nats.IgnoreAuthErrorAbort(), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		return func(ctx context.Context) {
			for i := range 1000 {
				// Each message claims to come from another connection.
				_ = conn.PublishRequest(p.subject(), report.InboxPrefix(rand.Text())+".a", [][]byte{repeated, junk[:80]}[min(i%100, 1)])
			}
			_ = conn.Publish(unlistedSubject, unlisted)
			_ = conn.FlushWithContext(ctx)
		}
	}
	for i, way := range []struct {
		service system.Service
		action  func(context.Context)
	}{
		{system.HTTP, postFrom(client, p.URL(system.HTTP)+report.ReportsPath, p.deviceToken(), report.ListMediaType, append(slices.Repeat([][]byte{junk[:80]}, 200), bytes.Repeat(list, 500), list)...)},
		{system.Gateway, postFrom(client, p.URL(system.Gateway), "", ohttp.RequestMediaType, slices.Repeat([][]byte{junk[:80]}, 1000)...)},
		{system.Edge, publish(system.Edge)},
		{system.WebSocket, publish(system.WebSocket)},
	} {
		options := p.way(way.service)
		for range 100 {
			p.stall(flooder, way.service)
		}
		func() {
			defer flood(p.ctx, 4, way.action)()
			p.sendOnce(options, honest[i*100:][:100])
		}()
	}
	if final := p.finish(); final.Reports != int64(len(reports)) {
		t.Errorf("the window has %d reports, and %d were sent", final.Reports, len(reports))
	}
	if strings.Contains(p.logs.String(), "127.0.0.2") {
		t.Error("the log names a sender")
	}
}
