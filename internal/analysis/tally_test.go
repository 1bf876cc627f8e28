package analysis

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

func sampleTally() Tally {
	return window(0,
		Part{Version: compile(config.Metric{Values: []string{"a"}, Epsilon: 2, Mechanism: "grr", Late: 48 * time.Hour}), Reports: 7},
		Part{
			Version: compile(config.Metric{Values: []string{"a", "b", "c", "走る"}, Epsilon: 2, Mechanism: "grr", Late: 48 * time.Hour}),
			Reports: 1000, Counters: []int64{700, 0, 0, 299, 1}, SmallestStep: 200, SmallestPool: 100, Rejected: map[string]int64{"late": 3},
		})
}

func withChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clone(data), crc32.ChecksumIEEE(data))
}

func TestStoredTallyIsStable(t *testing.T) {
	stored := must(os.ReadFile("testdata/tally.bin"))
	var read Tally
	if err := read.UnmarshalBinary(stored); err != nil {
		t.Fatal(err)
	}
	want := sampleTally()
	if !bytes.Equal(must(want.MarshalBinary()), stored) || !bytes.Equal(must(json.Marshal(read)), must(json.Marshal(want))) ||
		read.Parts[0].Counters != nil || !slices.Equal(read.Parts[1].Counters, want.Parts[1].Counters) {
		t.Errorf("read %+v", read)
	}
}

func TestDamagedTallyIsRefused(t *testing.T) {
	stored := must(sampleTally().MarshalBinary())
	body := stored[:len(stored)-crc32.Size]
	damaged := [][]byte{
		withChecksum(append(slices.Clone(body), 1)),
		withChecksum(bytes.Replace(body, []byte(`"counters":5`), []byte(`"counters":9`), 1)),
	}
	for i := range body {
		flipped := slices.Clone(stored)
		flipped[i] ^= 1
		damaged = append(damaged, flipped, stored[:i], withChecksum(body[:i]))
	}
	for _, data := range damaged {
		if read := new(Tally); read.UnmarshalBinary(data) == nil || read.Metric != "" {
			t.Fatalf("read %q", data)
		}
	}
	stored[len(tallyMagic)]++
	if err := new(Tally).UnmarshalBinary(stored); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format: %v", err)
	}
}

func TestCountersSurviveStorage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		counters := rapid.SliceOf(rapid.OneOf(rapid.Just[int64](0), rapid.Int64Range(0, maxReports))).Draw(t, "counters")
		read := make([]int64, len(counters))
		if rest, ok := readCounters(must(appendCounters(nil, counters)), read); !ok || len(rest) > 0 || !slices.Equal(read, counters) {
			t.Fatalf("read %v", read)
		}
	})
	sparse := make([]int64, 2_000_000)
	sparse[1_000_000] = 5
	if size := len(must(appendCounters(nil, sparse))); size > 10 {
		t.Errorf("one counter among two million takes %d bytes", size)
	}
}

func FuzzTally(f *testing.F) {
	number := compile(config.Metric{Buckets: &config.Buckets{Max: 1, Count: 2}, Epsilon: 1, Dimensions: []config.Dimension{{Name: "os", Values: []string{"a"}}}})
	set := compile(config.Metric{Type: config.TypeSet, Values: []string{"a", "b"}, Epsilon: 1})
	for _, tally := range []Tally{sampleTally(), window(0, fleet{"0.5": 100}.on(number).report()), window(0, fleet{"a": 100}.on(set).report())} {
		stored := must(tally.MarshalBinary())
		f.Add(stored[:len(stored)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var tally Tally
		if tally.UnmarshalBinary(withChecksum(body)) != nil {
			return
		}
		h, err := Estimate([]Tally{tally}, histogram.Options{})
		if err != nil {
			return
		}
		if _, err := json.Marshal(h); err != nil {
			t.Error(err)
		}
	})
}
