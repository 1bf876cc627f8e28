package table

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestAFormattedListIsNeverMisreadWhateverItsFileIsNamed(t *testing.T) {
	awkward := []string{"a", "b c", "value", "Values", "name", "count", "found,1", "x,y", "Mac11,1", "Paris, France", "p;q", "u|v",
		`"q"`, `say "hi"`, `"open`, "#1", "# note", "12", "sep=;", "[none]", "[", "=1+1", "---", "Total", "```", "|a|b|", `{"a":1}`}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		random.Shuffle(len(awkward), func(i, j int) { awkward[i], awkward[j] = awkward[j], awkward[i] })
		values := awkward[:1+random.IntN(4)]
		text := FormatList(values)
		for _, name := range []string{"found.txt", "found.csv", "other.tsv", "found.json"} {
			got, err := ReadList(save(t, name, text))
			mayRefuse := name != "found.txt" && !strings.HasPrefix(text, "[\n  ")
			if err == nil && !slices.Equal(got, values) || err != nil && !mayRefuse {
				t.Fatalf("%s holds %q, and gave %q, %v", name, text, got, err)
			}
		}
	}
	if got := FormatList([]string{"a b", "Mac11,1", "c"}); got != "a b\nMac11,1\nc\n" {
		t.Errorf("ordinary values are not one a line: %q", got)
	}
}
