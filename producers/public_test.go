package producers

import (
	"testing"

	"github.com/hushgram/hushgram/config"
)

func TestAnObservedMetricsPublicGroupDoesNotShowAnEvent(t *testing.T) {
	w := newWorld(t)
	w.exact(config.Metric{Name: "crashed", Type: config.TypeBoolean, Dimensions: []config.Dimension{{Name: "version", Values: []string{"1", "2"}, Public: true}}})
	w.options.Observed, w.options.PublicDimensions = map[string]Rule{"crashed": Any}, map[string]string{"version": "1"}
	w.run(func(d *Device) { d.Observe("crashed", Bool(true).By("version", "9")) })
	w.advance(day)
	// The first day's report is made after this upgrade, and still belongs to the version that crashed.
	w.options.PublicDimensions = map[string]string{"version": "2"}
	w.run(idle)
	w.advance(day)
	w.run(idle)
	// Each public group has three counters: false, true, and its reports.
	w.expectCells(1, 3)
}
