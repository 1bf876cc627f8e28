// Package simulation plays a table of values as a fleet, and gives the estimates beside the truth.
//
// Begin with [New] and [Simulation.Run]. [Demo] plays a fleet for someone to watch, and [Question]
// says what a fleet will give without playing it.
package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Limits of a simulation.
const (
	// MaxSentDevices bounds a fleet that goes through the pipeline, and MaxOfflineDevices one that does not.
	MaxSentDevices    = 100_000_000
	MaxOfflineDevices = fleet.MaxDevices
	// MaxWindows bounds the steps of a trial, and through the pipeline those of all trials together.
	MaxWindows = 8000
	MaxTrials  = 1_000_000
	MaxWorkers = 64
)

// Each step uses one window of the recent past, which accepts reports for far longer than a run
// lasts, so that no result depends on the time of day.
const (
	stepWindow = time.Hour
	timeToRun  = 14 * 24 * time.Hour
)

// ErrTooManyDevices says that a table should be sampled; see [Sample].
var ErrTooManyDevices = errors.New("too many devices to play")

// Options describe a simulation. Zero numbers stand for 1.
type Options struct {
	// Metric gives the name and the privacy. The table gives the values and the size of the fleet.
	Metric config.Metric
	// Declared plays Metric as it stands, of any type. The table's cells are then written as for `send`.
	Declared bool
	// Each of the Trials has a new fleet, which reports Steps times. Before each step, the values
	// are permuted among its devices.
	Trials, Steps int
	// Offline runs the same randomizers and estimators without sealing or transport.
	Offline bool

	Redis               string
	Relays, Aggregators int
	Log                 zerolog.Logger
	// Progress is given the number of reports made so far, one call at a time.
	Progress func(reports int64)
}

// Simulation is a checked table and its metric.
type Simulation struct {
	options Options
	version *config.Version
	groups  []fleet.Group
	truth   truth
	devices int64
}

// New checks the options against a table, whose values become the dictionary unless the metric is declared or a crowd.
func New(counts []table.Count, options Options) (*Simulation, error) {
	options.Trials, options.Steps = cmp.Or(options.Trials, 1), cmp.Or(options.Steps, 1)
	if options.Progress == nil {
		options.Progress = func(int64) {}
	}
	if err := options.check(total(counts)); err != nil {
		return nil, err
	}
	s := &Simulation{options: options, devices: int64(total(counts))}
	metric := options.Metric
	if options.Declared {
		metric = withCandidates(metric, counts)
		metric.Expires = "" // An expired metric can still be tried.
	} else {
		metric = fit(metric, counts)
		metric.Name, metric.Devices = cmp.Or(metric.Name, "simulation"), s.devices
	}
	metric.Calendar = ""
	metric.Window, metric.Late = stepWindow, time.Duration(options.windows())*stepWindow+timeToRun
	var err error
	s.version, err = config.Compile(metric)
	if err != nil {
		return nil, err
	}
	s.groups, err = parseCells(s.version, counts)
	if err != nil {
		return nil, err
	}
	s.truth = newTruth(s.version, s.groups)
	return s, nil
}

// fit makes a table's values the metric's dictionary. A crowd has no dictionary, so it gets a
// length limit that truncates none of them.
func fit(metric config.Metric, counts []table.Count) config.Metric {
	metric.Closed = metric.Mechanism != config.MechanismCrowd
	for _, count := range counts {
		if metric.Closed {
			metric.Values = append(metric.Values, count.Value)
		} else if count.Count > 0 {
			metric.MaxBytes = max(metric.MaxBytes, config.DefaultMaxBytes, len(count.Value))
		}
	}
	return metric
}

func (o Options) check(devices float64) error {
	for _, limit := range []struct {
		name        string
		value, most int
	}{{"trials", o.Trials, MaxTrials}, {"steps", o.Steps, MaxWindows}, {"relays", o.Relays, MaxWorkers}, {"aggregators", o.Aggregators, MaxWorkers}} {
		if limit.value < 0 || limit.value > limit.most {
			return fmt.Errorf("%s is %d; give 1 to %d", limit.name, limit.value, limit.most)
		}
	}
	switch {
	case o.windows() > MaxWindows:
		return fmt.Errorf("trials times steps is %d, and the pipeline plays at most %d windows; use fewer, or run offline", o.windows(), MaxWindows)
	case devices == 0:
		return errors.New("there is no device to play; give a table with at least one row and a count above 0")
	case devices > MaxOfflineDevices, devices > MaxSentDevices && !o.Offline:
		return fmt.Errorf("%w: there are %.0f, and the limit is %d through the pipeline and %d offline",
			ErrTooManyDevices, devices, MaxSentDevices, int64(MaxOfflineDevices))
	}
	return nil
}

// windows is how many distinct windows a run takes. The pipeline cannot use one twice.
func (o Options) windows() int {
	if o.Offline {
		return o.Steps
	}
	return o.Steps * o.Trials
}

// Reports is how many reports a run makes, over all trials and steps.
func (s *Simulation) Reports() int64 {
	return int64(min(float64(s.devices)*float64(s.options.Trials)*float64(s.options.Steps), 1<<62))
}

// Run gives emit the final histogram of each step of each trial, in order.
func (s *Simulation) Run(ctx context.Context, emit func(*histogram.Histogram) error) error {
	if s.options.Offline {
		return s.runOffline(ctx, emit)
	}
	return s.runPipeline(ctx, emit)
}

// eachStep calls play for every step of every trial, with the number of reports made before it.
func (s *Simulation) eachStep(play func(devices *fleet.Fleet, window config.Window, before int64) error) error {
	newFleet := fleet.New
	if s.keepsMemos() {
		newFleet = fleet.NewLongitudinal
	}
	windows := s.options.windows()
	first := s.version.WindowAt(time.Now()) + 1 - config.Window(windows)
	var devices *fleet.Fleet
	for round := range s.options.Trials * s.options.Steps {
		var err error
		if round%s.options.Steps == 0 {
			devices, err = newFleet(s.version, s.groups)
		}
		if err == nil {
			err = play(devices, first+config.Window(round%windows), int64(round)*s.devices)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keepsMemos reports whether devices must stay in memory. A fleet that reports once has no use for
// its memos, unless the loss under a chosen ε∞ is wanted.
func (s *Simulation) keepsMemos() bool {
	return s.version.Longitudinal() && (s.options.Steps > 1 || s.options.Metric.EpsilonInf != 0)
}

// lossAt is the mean lifetime loss after a window, or nil for a fleet that reports once and keeps no memo.
func (s *Simulation) lossAt(devices *fleet.Fleet, before int64) *float64 {
	switch {
	case s.keepsMemos():
		return new(devices.MeanLoss())
	case s.options.Steps > 1:
		step := before/s.devices%int64(s.options.Steps) + 1
		return new(float64(step) * s.version.Epsilon())
	}
	return nil
}

// addTruth adds the true figures and the lifetime loss, which only a simulation knows.
func (s *Simulation) addTruth(h *histogram.Histogram, loss *float64) *histogram.Histogram {
	h.Sent, h.MeanLifetimeLoss = new(s.devices), loss
	s.truth.addTo(h)
	return h
}
