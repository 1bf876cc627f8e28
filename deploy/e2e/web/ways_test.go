package web

import (
	"testing"

	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
)

// BenchmarkWaysIn times each of the SDK's ways in, without TLS or fsync: one report on a
// connection of its own, and many at once from the first send to the final result.
func BenchmarkWaysIn(b *testing.B) {
	const many = 50_000
	for _, service := range []system.Service{system.Edge, system.WebSocket, system.HTTP, system.Gateway} {
		dial := func(p *pipeline) func() transport.Transport {
			options := transport.Options{URL: p.URL(service), Token: p.deviceToken}
			if service == system.Gateway {
				relay, keys := p.rentRelay()
				options = transport.Options{URL: "ohttp+" + relay, GatewayKeys: keys}
			}
			return func() transport.Transport { return testbed.Must(transport.Dial(p.t.Context(), options)) }
		}
		b.Run(string(service)+"/one", func(b *testing.B) {
			p := start(b, activity)
			sealed, _ := p.seal("activity", holding("walking", 1))
			for connect := dial(p); b.Loop(); {
				edge := connect()
				testbed.Must(edge.Send(b.Context(), sealed))
				edge.Close()
			}
		})
		b.Run(string(service)+"/many", func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				p := start(b, activity)
				sealed, sent := p.seal("activity", holding("walking", many))
				edge := dial(p)()
				b.StartTimer()
				testbed.Check(b, fleet.Send(b.Context(), edge, sealed, fleet.Options{}))
				p.expectCounted("activity", sent)
				edge.Close()
			}
			b.ReportMetric(float64(many*b.N)/b.Elapsed().Seconds(), "reports/s")
		})
	}
}
