package aggregator

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/testbed"
)

var publicArm = config.Dimension{Name: "arm", Values: []string{"a", "b", "c"}, Public: true}

func TestALiveUpdateHoldsBackInEachPublicGroup(t *testing.T) {
	r := newRig(t, publicArm)
	inB, _ := r.newReportsIn(1, testMinBatch)
	first, _ := r.newReportsIn(0, testMinBatch)
	rest, shown := r.newReportsIn(0, 12)
	few, _ := r.newReportsIn(2, 3)
	r.deliver(slices.Concat(inB, first[:4], few))
	r.deliver(slices.Concat(first, rest))
	if live := r.updateLive(); live.Reports != 12 || len(live.Groups) != 1 || !slices.Equal(r.counters(), shown) {
		t.Errorf("the update has %d reports and the counters %v; want 12 and %v", live.Reports, r.counters(), shown)
	}
	final := r.finishWindow()
	sizes := r.groupSizes(analysis.Part{Counters: r.counters()})
	if !slices.Equal(sizes, []int64{22, 10, 0, 0}) || final.Reports != 32 || final.Withheld != 1 || final.Guarantee.Analyst.Reports != testMinBatch {
		t.Errorf("the final result has groups of %v: %+v", sizes, final)
	}
}

// Each update must show, of each group, exactly the reports after its first min_batch and up to some batch.
func TestEveryPublicationChangesAGroupByNoReportOrByMinBatch(t *testing.T) {
	r := newRig(t, publicArm)
	rng := rand.New(rand.NewPCG(1, 2))
	publisher, published := newLivePublisher(r.Aggregator), analysis.Part{}
	sent, afterReserve, updates := make([]int64, 4), make([]int64, r.version.Counters()), 0
	for range 40 {
		var batch [][]byte
		for range rng.IntN(12) + 1 {
			group := []int{0, 0, 0, 0, 0, 0, 1, 1, 1, 3}[rng.IntN(10)]
			one, counters := r.newReportsIn(group, 1)
			batch = append(batch, one...)
			sent[group]++
			for i := range counters {
				if sent[group] > testMinBatch {
					afterReserve[i] += counters[i]
				}
			}
		}
		r.deliver(batch)
		if rng.IntN(4) == 0 {
			publisher = newLivePublisher(r.Aggregator) // Another worker takes over.
		}
		next := testbed.Must(publisher.nextPart(r.ctx, r.versionWindow, published, time.Time{}, coreDamage{}))
		before, total := r.groupSizes(published), int64(0)
		for group, size := range r.groupSizes(next) {
			total += size
			want := published.Counters
			if sent[group]-testMinBatch-before[group] >= testMinBatch {
				want, updates = afterReserve, updates+1
			}
			if len(want) == 0 && size > 0 || len(want) > 0 && !slices.Equal(r.version.PublicBlock(next.Counters, group), r.version.PublicBlock(want, group)) {
				t.Fatalf("group %d went from %d to %d of its %d reports, with the counters %v", group, before[group], size, sent[group], next.Counters)
			}
		}
		if total != next.Reports || total > 0 && next.SmallestStep < testMinBatch {
			t.Fatalf("the groups have %d reports, and the update is %+v", total, next)
		}
		published = next
	}
	if updates < 10 {
		t.Errorf("groups were updated only %d times", updates)
	}
}
