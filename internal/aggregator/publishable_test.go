package aggregator

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Each version's reports go to a counter of their own, so a result shows which versions it holds.
func TestAFinalTallyAddsEnoughReportsOrNoneAndMarksWhatItLeavesOut(t *testing.T) {
	var versions []*config.Version
	for i, minBatch := range []int{10, 3, 10, 6} {
		version, err := config.Compile(config.Metric{
			Name: "m", Values: []string{"a", "b", "c"}, Epsilon: 2, Mechanism: "grr", MinBatch: minBatch, Description: strconv.Itoa(i),
		})
		if err != nil {
			t.Fatal(err)
		}
		versions = append(versions, version)
	}
	partWith := func(index int, reports int64) analysis.Part {
		part := analysis.Part{Version: versions[index], Reports: reports, SmallestStep: reports, Counters: make([]int64, len(versions))}
		part.Counters[index] = reports
		return part
	}

	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var received []analysis.Part
		var live analysis.Tally
		var sent, shown [4]int64
		for i, version := range versions {
			if random.IntN(3) == 0 {
				shown[i] = int64(version.MinBatch)
				live.Parts = append(live.Parts, partWith(i, shown[i]))
				sent[i] = shown[i] + version.HeldBack()
			}
			sent[i] += random.Int64N(6)
			received = append(received, partWith(i, sent[i]))
		}

		counted, marked := make([]int64, len(versions)), false
		for _, part := range publishable(received, live) {
			marked = marked || part.Counters == nil
			if part.Counters != nil {
				counted = part.Counters
			}
		}
		var added, needed, leftOut, unpublished int64
		for i, version := range versions {
			if counted[i] != shown[i] && counted[i] != sent[i] {
				t.Fatalf("sent %v, shown %v: counted %v", sent, shown, counted)
			}
			if counted[i] > shown[i] {
				needed = max(needed, int64(version.MinBatch))
			}
			added, leftOut, unpublished = added+counted[i]-shown[i], leftOut+sent[i]-counted[i], unpublished+sent[i]-shown[i]
		}
		if added < needed || marked != (leftOut > 0) || unpublished >= 10 && leftOut > 0 {
			t.Fatalf("sent %v, shown %v: counted %v, marked %v", sent, shown, counted, marked)
		}
	}
}

func TestASmallVersionJoinsOneThatDiffersOnlyByMemoizing(t *testing.T) {
	partWith := func(mechanism string, reports int64) analysis.Part {
		version := testbed.Must(config.Compile(config.Metric{Name: "m", Values: []string{"a", "b", "c"}, Epsilon: 2, Mechanism: mechanism}))
		return analysis.Part{Version: version, Reports: reports, Counters: []int64{reports, 0, 0, 0}}
	}
	for _, test := range []struct {
		older, newer string
		sizes        [2]int64
	}{{"grr", "auto", [2]int64{60, 60}}, {"grr", "auto", [2]int64{150, 1}}, {"auto", "grr", [2]int64{1, 150}}} {
		tally := analysis.Tally{Metric: "m", Final: true}
		tally.Parts = publishable([]analysis.Part{partWith(test.older, test.sizes[0]), partWith(test.newer, test.sizes[1])}, analysis.Tally{})
		h := testbed.Must(analysis.Estimate([]analysis.Tally{tally}, histogram.Options{}))
		if h.Reports != test.sizes[0]+test.sizes[1] || h.Withheld != 0 || h.Guarantee.EpsilonInf != 0 || !tally.Parts[0].Version.Longitudinal() {
			t.Errorf("%+v gave %+v, with the guarantee %+v", test, h, h.Guarantee)
		}
	}
	if parts := publishable([]analysis.Part{partWith("grr", 100), partWith("auto", 100)}, analysis.Tally{}); len(parts) != 2 {
		t.Errorf("versions that are large enough became %+v", parts)
	}
}

func TestALargerSketchThatLacksAPublishedBatchDoesNotCoverIt(t *testing.T) {
	published := analysis.Checkpoint{Through: 7, Batches: 3}
	if !covers([]uint64{7, 2, 9, 5}, published) || covers([]uint64{2, 7, 8, 9, 10}, published) {
		t.Error("only the first sketch has the batches 2, 5 and 7")
	}
}
