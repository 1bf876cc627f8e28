package histogram

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/numfmt"
)

// Guarantee is the privacy of a device's report in one window, at its weakest over the versions
// and windows counted.
type Guarantee struct {
	// Epsilon is local, and rests on nobody's honesty. For a crowd it is central, at Delta, and
	// is for adding or removing one report.
	Epsilon float64 `json:"epsilon"`
	// EpsilonInf bounds all reports of an unchanging value, under one dictionary and mechanism. It is
	// set only if every version memoizes.
	EpsilonInf float64 `json:"epsilon_inf,omitempty"`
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

// String explains the guarantee in a few plain sentences. It is empty for nil.
func (g *Guarantee) String() string {
	if g == nil {
		return ""
	}
	if g.MinCrowd > 0 {
		return g.crowdText()
	}
	sentences := []string{fmt.Sprintf("Whoever sees it, one report alone shifts the odds between any two values by at most %s to 1 (local ε = %g).",
		numfmt.RoundUp(math.Exp(g.Epsilon)), g.Epsilon)}
	if g.EpsilonInf > 0 {
		sentences = append(sentences, fmt.Sprintf("All of a device's reports of an unchanging value stay within ε = %g. Each edit of the metric's values, default or ε adds that again.",
			g.EpsilonInf))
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
		if g.Reveals != "" {
			sentences = append(sentences, "It covers one window's reports alone: memoized answers repeat, so other windows can undo it.")
		}
		if g.Collector == nil {
			sentences = append(sentences, "Against whoever runs the servers, only the local ε is claimed.")
		}
	}
	return strings.Join(sentences, " ")
}

func (g *Guarantee) crowdText() string {
	text := fmt.Sprintf("Reports carry no local noise. A value appears only if at least %d of its reports remain after a random drop, "+
		"which gives ε = %g at δ = %g for adding or removing one report, and ε = %s at δ = %s for changing one device's value.",
		g.MinCrowd, g.Epsilon, g.Delta, numfmt.RoundUp(g.ChangeEpsilon), numfmt.RoundUp(g.ChangeDelta))
	if g.Fragments > 1 {
		text += fmt.Sprintf(" That covers all %d fragments that a device sends.", g.Fragments)
	}
	text += " This assumes " + g.Assumes + "."
	if !g.Apart {
		text += " Nothing is claimed against whoever runs the servers."
	}
	if g.PublicLabel {
		text += " The values are public labels: the edge can learn each sender's."
	}
	return text + " The total and the shares cover only the values found."
}
