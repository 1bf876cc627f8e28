package relay

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// meters hold totals only: nothing about a sender or a single report.
type meters struct {
	forwarded prometheus.Counter
	pools     prometheus.Counter
	rejected  *prometheus.CounterVec
	waiting   prometheus.Gauge
}

// newMeters names the series of the gateway's relay apart. That one runs inside every aggregator,
// and must not pass for a relay of the edge in alerts and scaling.
func newMeters(registry prometheus.Registerer, source string) meters {
	factory, prefix := promauto.With(registry), "hushgram_relay_"
	if source == bus.GatewaySource {
		prefix = "hushgram_gateway_"
	}
	return meters{
		forwarded: factory.NewCounter(prometheus.CounterOpts{
			Name: prefix + "forwarded_reports_total", Help: "Reports that the core acknowledged."}),
		pools: factory.NewCounter(prometheus.CounterOpts{
			Name: prefix + "shuffled_pools_total", Help: "Pools that were shuffled and forwarded."}),
		rejected: factory.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "rejected_reports_total", Help: "Reports that were dropped, by reason."}, []string{"reason"}),
		waiting: factory.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "waiting_reports", Help: "Reports in the edge's stream."}),
	}
}

func (m meters) reject(reason report.Reason, reports uint64) {
	m.rejected.WithLabelValues(string(reason)).Add(float64(reports))
}

// noteWaiting leaves out crowds, whose depth is a result without noise.
func (m meters) noteWaiting(census bus.StreamState, manifest *config.Manifest) {
	var total uint64
	for subject, waiting := range census.Counts {
		route, _ := report.ParseSubject(subject)
		if listed, ok := manifest.Version(route.Version); !ok || listed.Crowd == nil {
			total += waiting
		}
	}
	m.waiting.Set(float64(total))
}
