package oracle

import "math/rand/v2"

// Flags reports on a set. It names a run of flags that starts at random,
// whatever the set holds, and randomizes the run's bits as one answer. That is
// more accurate than dividing ε among the bits. With k flags, a run of d and G = (e^ε−1)/(e^ε+2^d−1),
// a report adds at most (k/(dG²) − 1)/4 to the variance of a flag's count.
//
// Counter 2i counts the reports that call flag i off, and 2i+1 on.
type Flags struct {
	flags, run int
	response
}

// NewFlags needs a run of 1 to flags.
func NewFlags(epsilon float64, flags, run int) Flags {
	return Flags{flags, run, newResponse(epsilon, 1<<run)}
}

func (f Flags) Size() int     { return numberSize(f.flags) + numberSize(f.answers) }
func (f Flags) Counters() int { return 2 * f.flags }

// Randomize fills a zeroed report, given the distinct flags that are on.
func (f Flags) Randomize(rng *rand.Rand, held []int, report []byte) {
	start, truth := rng.IntN(f.flags), 0
	for _, flag := range held {
		if bit := (flag - start + f.flags) % f.flags; bit < f.run {
			truth |= 1 << bit
		}
	}
	split := numberSize(f.flags)
	putNumber(report[:split], start)
	putNumber(report[split:], f.draw(rng, truth))
}

func (f Flags) Cells(dst []uint32, report []byte) ([]uint32, error) {
	split := numberSize(f.flags)
	start, answer := number(report[:split]), number(report[split:])
	if start >= uint32(f.flags) || answer >= uint32(f.answers) {
		return dst, ErrImpossible
	}
	for bit := range uint32(f.run) {
		dst = append(dst, 2*((start+bit)%uint32(f.flags))+answer>>bit&1)
	}
	return dst, nil
}

// weight scales a flag's support so that one report moves it by one. If every
// report covers every flag, a report can only turn from off to on, which is a move of two.
func (f Flags) weight() float64 {
	if f.run == f.flags {
		return 0.5
	}
	return 1
}

// Decode returns the total support that the counted reports give a flag.
func (f Flags) Decode(counters []int64) func(int) float64 {
	return func(flag int) float64 { return f.weight() * float64(counters[2*flag+1]-counters[2*flag]) }
}

// Rates include the noise of sampling, and leave out the rates for pairs.
func (f Flags) Rates() Rates {
	kept, swapped := f.chances()
	asked, w := f.SampledShare(), f.weight()
	mean, square := w*asked*(kept-swapped), w*w*asked
	return Rates{Own: mean, Other: -mean, OwnSquare: square, OtherSquare: square}
}

// SampledShare is the share of reports whose run includes a given flag.
func (f Flags) SampledShare() float64 { return float64(f.run) / float64(f.flags) }

// EstimateFromSample estimates a flag's share of n devices from only the
// reports that include it, of which there must be some. Unlike with Decode, their number then adds
// no noise. It also gives the estimate's variance for any true share.
func (f Flags) EstimateFromSample(counters []int64, flag int, n float64) (share float64, variance func(share float64) float64) {
	kept, swapped := f.chances()
	off, on, gap := float64(counters[2*flag]), float64(counters[2*flag+1]), kept-swapped
	asked := max(off+on, 1)
	noise, unasked := (1/(gap*gap)-1)/4, max(0, n-asked)/(n-1)
	return 0.5 + (on-off)/(2*gap*asked), func(share float64) float64 { return (noise + share*(1-share)*unasked) / asked }
}

// Pad picks one of the distinct flags that are on, after filling them up to
// padding with the blank.
func Pad(rng *rand.Rand, held []int, padding, blank int) int {
	if i := rng.IntN(max(padding, len(held))); i < len(held) {
		return held[i]
	}
	return blank
}

// Padded gives the rates for a flag when r randomizes what [Pad] picked. They
// include the noise of picking, and leave out the rates for pairs.
func (r Rates) Padded(padding int) Rates {
	picked := 1 / float64(padding)
	return Rates{
		Own: r.Other + picked*r.Gap(), Other: r.Other,
		OwnSquare: r.OtherSquare + picked*(r.OwnSquare-r.OtherSquare), OtherSquare: r.OtherSquare,
	}
}
