package histogram

import (
	"strings"
	"testing"
)

func TestAShuffleGuaranteeOfMemoizedAnswersIsForOneWindowAlone(t *testing.T) {
	for reveals, want := range map[string]bool{"": false, "Answers repeat.": true} {
		g := Guarantee{Epsilon: 2, Reveals: reveals, Analyst: &Shuffled{Epsilon: 0.2, Delta: 1e-6, Reports: 10_000}}
		if strings.Contains(g.String(), "other windows can undo it") != want {
			t.Errorf("the text is %q", g.String())
		}
	}
}
