package packed

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"hash/crc32"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/streams/histogram"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func randomHistogram(size int) *histogram.Histogram {
	random := rand.New(rand.NewPCG(1, uint64(size)))
	names := []string{"", "plain", "é", `"values":null`, `back\`, "<\n>", strings.Repeat("long", 200), string(must(json.Marshal(histogram.Group{})))}
	name, number := func() string { return names[random.IntN(len(names))] }, func() float64 { return float64(random.IntN(2)) / 7 }
	list := func() []histogram.Value {
		values := make([]histogram.Value, size)
		for i := range values {
			values[i] = histogram.Value{
				Value: name(), Estimate: number(), Unbiased: -1 - number(), Low: number(), High: number(), OutOf: random.Int64N(2),
				Detected: random.IntN(2) == 0, Censored: random.IntN(2) == 0,
				Share: histogram.Share{Estimate: number(), Low: number(), High: number(), Of: bases[1+random.IntN(len(bases)-1)]},
			}
		}
		return values
	}
	h := &histogram.Histogram{Format: 1, Metric: name(), Values: list(), Revision: 9}
	for range size % 3 {
		total := histogram.Value{Share: histogram.Share{Of: histogram.OfReports}}
		h.Groups = append(h.Groups, histogram.Group{Dimensions: map[string]string{"values": name()}, Total: total, Values: list()})
	}
	return h
}

func TestEveryFormGivesTheSameHistogram(t *testing.T) {
	for size := range 100 {
		h := randomHistogram(size)
		plain := must(json.Marshal(h))
		for form, p := range map[string]*Histogram{"memory": Pack(h), "binary": must(Decode(must(Pack(h).MarshalBinary()))), "JSON": must(Decode(plain))} {
			var written bytes.Buffer
			if err := p.WriteJSON(&written, JSONOptions{}); err != nil || !bytes.Equal(written.Bytes(), plain) {
				t.Fatalf("from %s, got %s, %v; want %s", form, &written, err, plain)
			}
			if !reflect.DeepEqual(p.Unpack(), h) || p.Rows() != size*(1+size%3) {
				t.Fatalf("from %s, got %+v; want %+v", form, p.Unpack(), h)
			}
		}
	}
}

func TestEveryFieldOfAValueIsStored(t *testing.T) {
	const unstored = 4 // the name, the share as a whole, and the two true figures
	if reflect.TypeFor[histogram.Value]().NumField()+reflect.TypeFor[histogram.Share]().NumField()-unstored != reflect.TypeFor[storedFigures]().NumField() {
		t.Error("a value has a field that the packed form lacks; add it under a new format")
	}
}

func withChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(bytes.Clone(data), crc32.ChecksumIEEE(data))
}

func TestFormatOneStaysReadable(t *testing.T) {
	const figures = "000000000000f03f" + "0000000000000040" + "0000000000000840" + "0000000000001040" +
		"000000000000e03f" + "000000000000d03f" + "000000000000e83f" + "0900000000000000" + "010001"
	stored := "HGP\x01" + "\x0e" + `{"metric":"m"}` + "\x43" + string(must(hex.DecodeString(figures))) + "\x07" + "\x01a\x00\x02bc\x00"
	a := histogram.Value{
		Value: "a", Estimate: 1, Unbiased: 2, Low: 3, High: 4, OutOf: 9, Detected: true,
		Share: histogram.Share{Estimate: 0.5, Low: 0.25, High: 0.75, Of: histogram.OfReports},
	}
	bc := a
	bc.Value = "bc"
	if got := must(Decode(withChecksum([]byte(stored)))).Unpack(); !reflect.DeepEqual(got, &histogram.Histogram{Metric: "m", Values: []histogram.Value{a, bc}}) {
		t.Errorf("got %+v", got)
	}
}

func TestAnyDamagedByteIsRefused(t *testing.T) {
	stored := must(Pack(randomHistogram(2)).MarshalBinary())
	for i := range stored {
		damaged := bytes.Clone(stored)
		damaged[i] ^= 0x10
		for _, data := range [][]byte{damaged, stored[:i]} {
			if _, err := Decode(data); err == nil {
				t.Fatalf("damage at byte %d passed", i)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for size := range 3 {
		stored := must(Pack(randomHistogram(size)).MarshalBinary())
		f.Add(stored[:len(stored)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := Decode(withChecksum(data)); err == nil && len(h.Unpack().Values) != h.Values.Len() {
			t.Errorf("%d values unpack to %d", h.Values.Len(), len(h.Unpack().Values))
		}
	})
}
