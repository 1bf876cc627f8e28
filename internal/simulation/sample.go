package simulation

import (
	"fmt"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/privacy"
)

// Sample draws a fleet whose devices each take a value with the chance that the table gives it.
// Values that nobody drew stay, with a count of zero.
func Sample(counts []table.Count, devices int64) ([]table.Count, error) {
	if devices < 1 || devices > MaxOfflineDevices {
		return nil, fmt.Errorf("devices is %d; give 1 to %d", devices, int64(MaxOfflineDevices))
	}
	// Summing from the end makes the chance of the last value with a count exactly 1.
	rest := make([]float64, len(counts)+1)
	for i := len(counts) - 1; i >= 0; i-- {
		rest[i] = rest[i+1] + float64(counts[i].Count)
	}
	rng, drawn := privacy.NewRand(), make([]table.Count, len(counts))
	for i, count := range counts {
		drawn[i].Value = count.Value
		if count.Count == 0 || devices == 0 {
			continue
		}
		drawn[i].Count = devices
		if chance := float64(count.Count) / rest[i]; chance < 1 {
			drawn[i].Count = int64(distuv.Binomial{N: float64(devices), P: chance, Src: rng}.Rand())
		}
		devices -= drawn[i].Count
	}
	return drawn, nil
}

// total is a float, since counts may add up to more than an integer holds.
func total(counts []table.Count) (devices float64) {
	for _, count := range counts {
		devices += float64(count.Count)
	}
	return devices
}
