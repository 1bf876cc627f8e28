package histogram

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/numfmt"
	"github.com/hushgram/hushgram/privacy"
)

// Guarantee is the privacy of a device's report in one window, at its weakest over the versions
// and windows counted.
type Guarantee struct {
	// Epsilon is local, and rests on nobody's honesty. For a crowd it is central, at Delta, and
	// is for adding or removing one report.
	Epsilon float64 `json:"epsilon"`
	// EpsilonInf and LifetimeEpsilon bound all reports of one value and of any values, under one
	// version. They are set only if every version is longitudinal.
	EpsilonInf      float64 `json:"epsilon_inf,omitempty"`
	LifetimeEpsilon float64 `json:"lifetime_epsilon,omitempty"`
	// Reveals says what reports disclose beyond these bounds.
	Reveals string `json:"reveals,omitempty"`
	// Analyst and Collector are what shuffling adds against each, where that is known.
	Analyst   *Shuffled `json:"analyst,omitempty"`
	Collector *Shuffled `json:"collector,omitempty"`
	// Apart says that the collector ran apart from the edge and the shufflers. Without it, a central
	// guarantee holds against analysts only.
	Apart bool `json:"apart,omitempty"`
	// Delta and MinCrowd are set for a crowd, which has no local guarantee.
	Delta    float64 `json:"delta,omitempty"`
	MinCrowd int     `json:"min_crowd,omitempty"`
	// ChangeEpsilon and ChangeDelta are a crowd's guarantee for a change of one device's value,
	// which is what a local ε covers.
	ChangeEpsilon float64 `json:"change_epsilon,omitempty"`
	ChangeDelta   float64 `json:"change_delta,omitempty"`
	// Fragments is how many reports one device sends to a crowd metric that cuts values up.
	Fragments int `json:"fragments,omitempty"`
	// PublicLabel says that the edge can learn each sender's value.
	PublicLabel bool `json:"public_label,omitempty"`
	// Assumes says what the central guarantees rest on.
	Assumes string `json:"assumes,omitempty"`
}

// Shuffled is the central guarantee among the fewest reports that an audience can isolate.
type Shuffled struct {
	Epsilon float64 `json:"epsilon"`
	Delta   float64 `json:"delta"`
	Reports int64   `json:"reports"`
}

// UnmarshalJSON implements [json.Unmarshaler]. Earlier releases stored a claim against the collector
// without knowing who ran it, which is dropped, and gave a crowd no ChangeEpsilon.
func (g *Guarantee) UnmarshalJSON(data []byte) error {
	type fields Guarantee
	if err := json.Unmarshal(data, (*fields)(g)); err != nil {
		return err
	}
	if !g.Apart {
		g.Collector = nil
	}
	if g.MinCrowd > 0 && g.ChangeEpsilon == 0 {
		g.ChangeEpsilon, g.ChangeDelta = crowd.ChangeCost(g.Epsilon, g.Fragments), crowd.ChangeCost(g.Delta, g.Fragments)
	}
	return nil
}

// What the central guarantees rest on, by whom they hold against.
const (
	assumedOfAnalysts  = "honest, distinct senders, and that analysts and operators do not collude"
	assumedOfEdge      = "honest, distinct senders, and that edge and collector do not collude"
	assumedOfShufflers = "honest, distinct senders, and that the shufflers and the collector do not collude"
)

func guarantee(sources []*source) *Guarantee {
	g := &Guarantee{Apart: true}
	for _, s := range sources {
		for _, p := range s.parts {
			g.Apart = g.Apart && p.Apart
		}
	}
	if sources[0].Crowd != nil {
		g.describeCrowds(sources)
		return g
	}
	step, pool, longitudinal := int64(math.MaxInt64), int64(math.MaxInt64), true
	for _, s := range sources {
		g.Epsilon, g.EpsilonInf = max(g.Epsilon, s.Epsilon()), max(g.EpsilonInf, s.Privacy.EpsilonInf)
		g.LifetimeEpsilon = max(g.LifetimeEpsilon, s.Mechanism.LifetimeEpsilon())
		longitudinal = longitudinal && s.Mechanism.Longitudinal()
		if reveals := s.Mechanism.Reveals(); !strings.Contains(g.Reveals, reveals) {
			g.Reveals = strings.TrimSpace(g.Reveals + " " + reveals)
		}
		for _, p := range s.parts {
			step, pool = min(step, p.SmallestStep, p.Reports), min(pool, p.SmallestPool, p.Reports)
		}
	}
	if !longitudinal {
		g.EpsilonInf, g.LifetimeEpsilon = 0, 0
	}
	if step > 0 {
		g.Analyst, g.Assumes = shuffled(g.Epsilon, step), assumedOfAnalysts
	}
	if pool > 0 && g.Apart {
		g.Collector, g.Assumes = shuffled(g.Epsilon, pool), assumedOfEdge
	}
	return g
}

func shuffled(local float64, reports int64) *Shuffled {
	return &Shuffled{privacy.ShuffledEpsilon(local, reports, privacy.DefaultDelta), privacy.DefaultDelta, reports}
}

// String explains the guarantee in a few plain sentences. It is empty for nil.
func (g *Guarantee) String() string {
	if g == nil {
		return ""
	}
	if g.MinCrowd > 0 {
		return g.crowdText()
	}
	sentences := []string{fmt.Sprintf("Whoever sees it, one report shifts the odds between any two values by at most %s to 1 (local ε = %g).",
		numfmt.RoundUp(math.Exp(g.Epsilon)), g.Epsilon)}
	if g.EpsilonInf > 0 {
		sentences = append(sentences, fmt.Sprintf("All of a device's reports of one value stay within ε = %g, and of any values within ε = %s.",
			g.EpsilonInf, numfmt.RoundUp(g.LifetimeEpsilon)))
	} else {
		sentences = append(sentences, "Each further report of a device adds to that.")
	}
	if g.Reveals != "" {
		sentences = append(sentences, g.Reveals)
	}
	amplified := false
	for _, audience := range []struct {
		name string
		*Shuffled
	}{{"An analyst", g.Analyst}, {"The collector", g.Collector}} {
		if audience.Shuffled != nil && audience.Epsilon < 0.99*g.Epsilon {
			amplified = true
			sentences = append(sentences, fmt.Sprintf("%s can isolate no fewer than %s reports, which gives a central ε of %s at δ = %g in each window.",
				audience.name, numfmt.Grouped(float64(audience.Reports)), numfmt.RoundUp(audience.Epsilon), audience.Delta))
		}
	}
	if amplified {
		sentences = append(sentences, "That assumes "+g.Assumes+".")
		if g.Collector == nil {
			sentences = append(sentences, "Against whoever runs the servers, only the local ε is claimed.")
		}
	}
	return strings.Join(sentences, " ")
}
