package relay

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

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

// newMeters gives the gateway's relay a prefix of its own. That relay runs inside every aggregator,
// and alerts and autoscaling must not mistake it for one at the edge.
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

func (m meters) countPool(forwarded int, rejected map[report.Reason]uint64) {
	if forwarded > 0 {
		m.pools.Inc()
		m.forwarded.Add(float64(forwarded))
	}
	for reason, reports := range rejected {
		m.reject(reason, reports)
	}
}
