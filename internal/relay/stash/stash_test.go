package stash

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"
	"pgregory.net/rapid"
)

// numbered records hold their own position, and take no memory.
type numbered struct{ records, size int }

func (n numbered) Len() int  { return n.records }
func (n numbered) Size() int { return n.size }

func (n numbered) Each(_ context.Context, use RecordFunc) error {
	record := bytes.Repeat([]byte{'x'}, n.size)
	for i := range n.records {
		binary.BigEndian.PutUint32(record, uint32(i))
		if err := use(record); err != nil {
			return err
		}
	}
	return nil
}

func numberOf(record []byte) int { return int(binary.BigEndian.Uint32(record)) }

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

// watchedDisk notes all that a disk can see.
type watchedDisk struct {
	content []byte
	trace   []string
}

func (d *watchedDisk) WriteAt(data []byte, at int64) (int, error) {
	d.trace = append(d.trace, fmt.Sprint("write ", at, len(data)))
	d.content = append(d.content[:at], data...)
	return len(data), nil
}

func (d *watchedDisk) ReadAt(data []byte, at int64) (int, error) {
	d.trace = append(d.trace, fmt.Sprint("read ", at, len(data)))
	return copy(data, d.content[at:]), nil
}

func (*watchedDisk) Close() error { return nil }

func (p plan) order(t interface{ Fatal(...any) }, random *rand.Rand) (order []int, on *watchedDisk) {
	on = new(watchedDisk)
	err := p.run(context.Background(), on, numbered{p.records, p.size}, random, func(record []byte) error {
		order, on.trace = append(order, numberOf(record)), append(on.trace, "emit")
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return order, on
}

func checkUniform(t *testing.T, outcomes int, draw func(random *rand.Rand) string) {
	t.Helper()
	const each = 100
	counts, random := map[string]float64{}, seeded(7)
	for range outcomes * each {
		counts[draw(random)]++
	}
	var statistic float64
	for _, count := range counts {
		statistic += (count - each) * (count - each) / each
	}
	if limit := (distuv.ChiSquared{K: float64(outcomes - 1)}).Quantile(1 - 1e-7); len(counts) != outcomes || statistic > limit {
		t.Errorf("saw %d of %d outcomes, with χ² = %.0f against a limit of %.0f", len(counts), outcomes, statistic, limit)
	}
}

// With one slot to a chunk, nearly every run goes through the stash.
func TestEveryOrderIsEquallyLikely(t *testing.T) {
	tiny := plan{records: 5, size: 4, buckets: 3, slots: 1, drains: 4, window: 3}
	checkUniform(t, 120, func(random *rand.Rand) string {
		order, _ := tiny.order(t, random)
		return fmt.Sprint(order)
	})
}

func TestUnderTheRealPlanARecordLandsAnywhere(t *testing.T) {
	p := planFor(1000, 4)
	checkUniform(t, 10, func(random *rand.Rand) string {
		order, _ := p.order(t, random)
		return fmt.Sprint(slices.Index(order, 0) / 100)
	})
}

func TestEveryRecordComesOutOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := planFor(rapid.IntRange(1, 3000).Draw(t, "records"), rapid.IntRange(4, 40).Draw(t, "size"))
		order, _ := p.order(t, seeded(rapid.Uint64().Draw(t, "seed")))
		if slices.Sort(order); len(slices.Compact(order)) != p.records || order[p.records-1] != p.records-1 {
			t.Fatal("a record was lost or doubled")
		}
	})
}

func TestTheDiskLearnsNothingOfTheOrder(t *testing.T) {
	p := planFor(5000, 32)
	order, on := p.order(t, seeded(1))
	other, otherOn := p.order(t, seeded(2))
	if again, _ := p.order(t, seeded(1)); !slices.Equal(order, again) || slices.Equal(order, other) {
		t.Error("the order does not follow from the seed")
	}
	if !slices.Equal(on.trace, otherOn.trace) {
		t.Error("two permutations read, write or emit differently")
	}
	if bytes.Contains(on.content, []byte("xxxxxxxx")) || bytes.Contains(on.content, make([]byte, 8)) {
		t.Error("records or padding lie on the disk in the clear")
	}
}

// A bucket's stash is a queue with binomial arrivals and one chunk served in each round, so it
// exceeds s with chance below e^(-θs) for any θ with load·(e^θ-1) ≤ θ·slots. The output queue
// strays by a bucket's size with the chance that Hoeffding's bound gives.
func TestAShuffleAlmostNeverFails(t *testing.T) {
	const theta = 0.9
	for _, records := range []int{20_000, 53_000, 1e6, 1e7, 2e8, 2e9} {
		p := planFor(records, 318)
		b, d := float64(p.buckets), float64(p.bucketSize())
		if d/b*math.Expm1(theta) > theta*float64(p.slots) {
			t.Fatalf("%+v is overloaded", p)
		}
		failure := b*b*math.Exp(-theta*float64(p.drains*p.slots)) + 2*b*math.Exp(-2*(d-b)*(d-b)/float64(records))
		if overhead := float64(p.processed()) / float64(records); failure > 0x1p-100 || overhead > 3.7 {
			t.Errorf("%+v fails with chance 2^%.0f, and processes %.2f times its input", p, math.Log2(failure), overhead)
		}
	}
}

func tapeOf(t *testing.T, records Records) *Tape {
	tape := NewTape(records.Size())
	if err := records.Each(t.Context(), tape.Append); err != nil {
		t.Fatal(err)
	}
	return tape
}

func numbersOn(t *testing.T, tape *Tape, err error) (numbers []int) {
	if err == nil {
		defer tape.Close()
		err = tape.Each(t.Context(), func(record []byte) error { numbers = append(numbers, numberOf(record)); return nil })
	}
	if err != nil {
		t.Fatal(err)
	}
	return numbers
}

func TestConvertKeepsTheOrderAcrossCores(t *testing.T) {
	tape, err := Convert(t.Context(), tapeOf(t, numbered{10_000, 300}), 4, func(record []byte) []byte {
		if numberOf(record)%2 == 1 {
			return nil
		}
		return record[:4]
	})
	if numbers := numbersOn(t, tape, err); len(numbers) != 5000 || !slices.IsSorted(numbers) {
		t.Errorf("got %d records, or out of order", len(numbers))
	}
}

func TestThinningCountsEachKeyAcrossPiles(t *testing.T) {
	lastByte := func(record []byte) []byte { return record[3:4] }
	run := func() []int {
		tape, err := thin(t.Context(), tapeOf(t, numbered{256 * 50, 100}), 7, seeded(1), lastByte, func(size int64) int64 { return size - 3 })
		return numbersOn(t, tape, err)
	}
	kept, numbers := map[int]int{}, run()
	for _, number := range numbers {
		kept[number%256]++
	}
	for key := range 256 {
		if kept[key] != 47 {
			t.Fatalf("key %d kept %d records", key, kept[key])
		}
	}
	if !slices.Equal(numbers, run()) {
		t.Error("one seed gave two results")
	}
}

func TestEveryChoiceOfSurvivorsIsEquallyLikely(t *testing.T) {
	checkUniform(t, 10, func(random *rand.Rand) string {
		tape, err := Thin(t.Context(), tapeOf(t, numbered{5, 4}), random, func([]byte) []byte { return nil }, func(int64) int64 { return 2 })
		return fmt.Sprint(numbersOn(t, tape, err))
	})
}

func TestAMissingScratchFolderIsExplained(t *testing.T) {
	for _, variable := range []string{"TMPDIR", "TMP"} {
		t.Setenv(variable, t.TempDir()+"/missing")
	}
	if err := (numbered{1000, 100}).Each(t.Context(), NewTape(100).Append); err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("got %v", err)
	}
}

// The input comes from a tape, as in the pipeline, and writing that is timed too.
// It needs 9 GB of scratch space. Run it with -benchtime 1x.
func BenchmarkTenMillionRecords(b *testing.B) {
	input := numbered{10_000_000, 318}
	for b.Loop() {
		tape := NewTape(input.size)
		if err := input.Each(b.Context(), tape.Append); err != nil {
			b.Fatal(err)
		}
		seen, distinct := make([]bool, input.records), 0
		err := Shuffle(b.Context(), tape, rand.New(rand.NewChaCha8([32]byte{})), func(record []byte) error {
			if !seen[numberOf(record)] {
				seen[numberOf(record)], distinct = true, distinct+1
			}
			return nil
		})
		if tape.Close(); err != nil || distinct != input.records {
			b.Fatal(distinct, err)
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB")
	b.ReportMetric(float64(planFor(input.records, input.size).processed())/float64(input.records), "processed/record")
}

// processed counts the input and every slot on disk, as the paper counts its overhead.
func (p plan) processed() int { return p.records + p.rounds()*p.buckets*p.slots }
