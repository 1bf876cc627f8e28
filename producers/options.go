package producers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/usage"
	"github.com/hushgram/hushgram/producers/internal/machine"
	"github.com/hushgram/hushgram/producers/internal/store"
	"github.com/hushgram/hushgram/producers/transport"
)

// These are the defaults for the zero fields of [Caps].
const (
	DefaultReportCap   = policy.DefaultReport
	DefaultDailyCap    = policy.DefaultDaily
	DefaultLifetimeCap = policy.DefaultLifetime
	DefaultDeltaCap    = policy.DefaultDelta
)

const (
	defaultOutbox, maxOutbox = 256, 4096
	defaultLinger, maxLinger = 250 * time.Millisecond, time.Hour
	maxObserved              = store.MaxJournalSlots
)

// Edge says where a device sends: see [transport.Options].
type Edge = transport.Options

// Carrier is the app's own way to the edge, such as its MQTT client: see [transport.Carrier].
type Carrier = transport.Carrier

// Options are the app's choices. No manifest overrides them. Dir, Edge and Signer are required.
type Options struct {
	// Dir is the state folder. Give each app its own, in a place that is not cleaned like a cache.
	Dir  string
	Edge Edge
	// Signer is the collector's public key, "ed25519:" and 64 hexadecimal digits.
	Signer string
	// Manifest is a signed manifest shipped with the app. It is used until it expires or a newer one is fetched.
	Manifest []byte
	// Passes are needed if the operator requires them: see [PassesFrom].
	Passes Passes

	// Consent, if set, is stored, but never allows more than the user chose with [Device.SetConsent].
	// Otherwise the stored consent applies, which is at first Off.
	Consent Consent
	// AllowCI lets the device report when the variable CI is set. Otherwise it is off there, since each job would count as a device.
	AllowCI bool
	Caps    Caps
	// Pin is the output of `hushgram pin`. If it is set, the device refuses any metric or version that it does not cover.
	Pin []byte
	// Observed declares the metrics for [Device.Observe], each with its rule for several values in one window.
	// Each sends one report for every window in which the app ran.
	Observed map[string]Rule
	// UsageMetrics reports the ready-made metrics, which need `usage_metrics: true` in hushgram.yaml: active and new
	// devices, retention and crashes. Only a crash needs a call: Observe("crashed", Bool(true)).
	UsageMetrics bool
	// FirstUse is when the app was first used on this device, if it knows, so that an existing user does not count as new.
	// It applies only if it is before the device's first run with consent, and after 1970. A device that
	// first reports after the week of its first use joins no retention cohort.
	FirstUse time.Time
	// Longitudinal names the metrics that must memoize their answers. Any other version of them is
	// refused, and their earlier reports with fresh noise count against [Caps.Lifetime].
	Longitudinal []string
	// PublicDimensions allows the dimensions that a metric may send without noise, and gives this
	// device's value for each, as in {"arm": "b"}. A value given to [Device.Report] may set another with
	// [Value.By]. Observed metrics always use these, so that a group never shows that something happened.
	PublicDimensions map[string]string
	// Crowds names the crowd metrics that the device may report, and pins their shufflers.
	Crowds Crowds

	// Outbox is the most reports that wait for the edge, by default 256 and at most 4,096.
	// Beyond it, the oldest are dropped and counted.
	Outbox int
	// Linger lets a quick program deliver its reports. If one is ready, Close waits up to Linger (by default
	// 250 ms) for each answer of the edge, and four times that in all. After a timeout it skips the wait for
	// hours or days. A negative value turns this off.
	Linger time.Duration
}

// Caps limit the privacy that a device spends. Infinity lifts a cap.
type Caps struct {
	// Report bounds one report of any metric.
	Report float64
	// Daily bounds the sum over all metrics in any 24 hours. Values that do not fit wait, and the metric
	// that has spent least goes first. An app that runs once a day should need at most half of this, since
	// two of its runs can fall within 24 hours.
	Daily float64
	// Lifetime bounds what a metric's memoized answers ever reveal about a value that does not change.
	// Each set of answers costs its ε∞ once, and an edit of the metric's values, default or ε draws a new set.
	// Reports with fresh noise do not count, unless [Options.Longitudinal] names the metric.
	Lifetime float64
	// Delta bounds the δ of one report of a crowd metric, which is about the chance that ε does not hold.
	Delta float64
}

// Crowds are the app's choices about crowd metrics, whose reports carry the true value under three
// layers of encryption and no local noise. The zero value allows none.
type Crowds struct {
	// Metrics names those that the device may report through both shufflers.
	Metrics []string
	// PublicLabels names those that it may also report through the first shuffler alone, which
	// can then learn this device's value.
	PublicLabels []string
	// FirstShuffler and SecondShuffler are their public keys, each "shuffler:" and 128 hexadecimal
	// digits. They come from the app only: no manifest names them.
	FirstShuffler, SecondShuffler string

	keys config.Shufflers
}

func (c *Crowds) check() (err error) {
	if err := checkNames("Options.Crowds", slices.Concat(c.Metrics, c.PublicLabels)...); err != nil {
		return err
	}
	if len(c.Metrics)+len(c.PublicLabels) > 0 {
		c.keys.First, err = config.ParseShufflerKey(c.FirstShuffler)
		if err != nil {
			return fmt.Errorf("Options.Crowds.FirstShuffler: %w", err)
		}
	}
	if len(c.Metrics) > 0 || c.SecondShuffler != "" {
		c.keys.Second, err = config.ParseShufflerKey(c.SecondShuffler)
		if err != nil {
			return fmt.Errorf("Options.Crowds.SecondShuffler: %w", err)
		}
		if c.keys.First.String() == c.keys.Second.String() {
			return errors.New("Options.Crowds has one key for both shufflers, so one party could read the crowd ids; give each its own")
		}
	}
	return nil
}

// sealer prepares the encryption of a version's reports for one window.
func (c Crowds) sealer(v *config.Version, window config.Window, key config.PublicKey) (machine.SealFunc, error) {
	if v.Crowd == nil {
		shape, err := report.NewShape(v, window, key)
		return shape.Seal, err
	}
	layers, err := report.NewLayers(v, window, key, c.keys)
	return func(fragment []byte) ([]byte, error) { return layers.Seal(string(fragment)) }, err
}

// app gives the checked options in the form that the state machine takes.
func (o *Options) app(signer config.SignerKey, pin *policy.Pin) *machine.App {
	return &machine.App{
		Signer: signer.String(), Caps: policy.Caps(o.Caps), Pin: pin, Observed: maps.Clone(o.Observed), Longitudinal: o.Longitudinal,
		Crowds: o.Crowds.Metrics, PublicLabels: o.Crowds.PublicLabels, SecondShuffler: !o.Crowds.keys.Second.IsZero(),
		PublicDimensions: maps.Clone(o.PublicDimensions), UsageMetrics: o.UsageMetrics, FirstUse: o.FirstUse,
		ObliviousHTTP: strings.HasPrefix(strings.ToLower(o.Edge.URL), "ohttp+"),
		Outbox:        o.Outbox, MayLinger: o.Linger >= 0, Sealer: o.Crowds.sealer,
	}
}

func (o *Options) fillAndCheck() error {
	if o.UsageMetrics {
		observed := map[string]Rule{usage.Crashed: Any}
		maps.Copy(observed, o.Observed)
		o.Observed = observed
	}
	o.Caps = Caps(policy.Caps(o.Caps).WithDefaults())
	o.Outbox, o.Linger = cmp.Or(o.Outbox, defaultOutbox), min(cmp.Or(o.Linger, defaultLinger), maxLinger)
	switch {
	case o.Dir == "":
		return errors.New("Options.Dir is empty; name a folder for the device's state")
	case !policy.Caps(o.Caps).Valid():
		return fmt.Errorf("Options.Caps is %+v; each must be above 0, or 0 for its default", o.Caps)
	case o.Outbox < 0 || o.Outbox > maxOutbox:
		return fmt.Errorf("Options.Outbox is %d; use 1 to %d", o.Outbox, maxOutbox)
	case len(o.Observed) > maxObserved:
		return fmt.Errorf("Options.Observed has %d metrics; declare at most %d", len(o.Observed), maxObserved)
	}
	for name, value := range o.PublicDimensions {
		if config.CheckName(name) != nil || len(value) > config.MaxValueBytes {
			return fmt.Errorf("Options.PublicDimensions has %.70q; give a dimension's name, and a value of at most %d bytes", name, config.MaxValueBytes)
		}
	}
	for name, rule := range o.Observed {
		if err := checkNames("Options.Observed", name); err != nil {
			return err
		}
		if rule > Max {
			return fmt.Errorf("Options.Observed gives %s an unknown rule; use Latest, Any, Sum or Max", name)
		}
	}
	return cmp.Or(checkNames("Options.Longitudinal", o.Longitudinal...), o.Crowds.check(), o.Edge.Check(), o.Passes.err, cmp.Or(o.Consent, Off).check())
}

func checkNames(option string, names ...string) error {
	for _, name := range names {
		if err := config.CheckName(name); err != nil {
			return fmt.Errorf("%s: %w", option, err)
		}
	}
	return nil
}
