package aggregator

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hushgram/hushgram/internal/report"
)

type meters struct {
	merged, replayed, finals prometheus.Counter
	rejected                 *prometheus.CounterVec
	backlog                  prometheus.Gauge
	watermark, expiry        prometheus.Gauge
}

func newMeters(registry prometheus.Registerer) meters {
	factory := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: "hushgram_aggregator_" + name, Help: help})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: "hushgram_aggregator_" + name, Help: help})
	}
	return meters{
		merged:   counter("merged_reports_total", "Reports that this worker added to a sketch."),
		replayed: counter("replayed_batches_total", "Batches that the store lacked and got again from the core."),
		finals:   counter("final_windows_total", "Windows that this worker made final."),
		rejected: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "hushgram_aggregator_rejected_reports_total", Help: "Reports that were not counted, by reason."}, []string{"reason"}),
		backlog:   gauge("backlog_batches", "Batches on the core that no worker has finished."),
		watermark: gauge("watermark_timestamp_seconds", "Time up to which every source has forwarded its reports."),
		expiry:    gauge("manifest_expiry_timestamp_seconds", "Time at which devices stop using the manifest."),
	}
}

func (m meters) reject(reason report.Reason, reports int64) {
	m.rejected.WithLabelValues(string(reason)).Add(float64(reports))
}
