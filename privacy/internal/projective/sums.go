package projective

// Sums answers, for any hyperplane, the total of the counters of its points.
//
// Points whose leading 1 is followed by j entries form an affine block of
// Order^j counters. A table of a block holds, for each normal b of j entries
// and each z, the total over the vectors a with a·b = z. It follows from the
// tables of the block's Order slices by shifted additions, so all tables cost
// O(Size·Dim·Order). The largest block's last step is left until it is asked
// for, because a dictionary may use few of the hyperplanes.
type Sums struct {
	space  Space
	tables [][]int64 // tables[j] belongs to the block of j free entries
	totals []int64
}

// Sum prepares the sums of one counter per point.
func (s Space) Sum(counters []int64) Sums {
	sums := Sums{s, make([][]int64, s.Dim), make([]int64, s.Dim)}
	for free := range s.Dim {
		block := counters[Points(s.Order, free):Points(s.Order, free+1)]
		for _, c := range block {
			sums.totals[free] += c
		}
		for done := 1; done < min(free, s.Dim-2); done++ {
			block = s.extend(block, done)
		}
		sums.tables[free] = block
	}
	return sums
}

// extend turns consecutive tables of dim entries into tables of dim+1.
func (s Space) extend(tables []int64, dim int) []int64 {
	r := s.Order
	from, to := Points(r, dim)*r, Points(r, dim+1)*r
	out := make([]int64, len(tables)/from/r*to)
	for slice := range len(tables) / from {
		source, target, first := tables[slice*from:][:from], out[slice/r*to:][:to], slice%r
		target[first] = total(source[:r])
		for rest := range from / r {
			row, shift := source[rest*r:][:r], 0
			for entry := range r {
				sum := target[(rest*r+entry+1)*r:][:r]
				accumulate(sum[shift:], row[:r-shift])
				accumulate(sum[:shift], row[r-shift:])
				shift += first
				if shift >= r {
					shift -= r
				}
			}
		}
	}
	return out
}

func total(counters []int64) (sum int64) {
	for _, c := range counters {
		sum += c
	}
	return sum
}

func accumulate(sum, row []int64) {
	for i, c := range row {
		sum[i] += c
	}
}

// Over returns the total of the points on a hyperplane.
func (s Sums) Over(hyperplane int) int64 {
	r, sum, free := s.space.Order, int64(0), s.space.Dim-1
	for ; hyperplane > 0; free-- {
		rest, z := (hyperplane-1)/r, (r-(hyperplane-1)%r)%r
		if free == s.space.Dim-1 && free > 1 {
			sum += s.largest(rest, z)
		} else {
			sum += s.tables[free][rest*r+z]
		}
		hyperplane = rest
	}
	// The normal's 1 misses this block, and its trailing zeros hold the rest.
	return sum + total(s.totals[:free])
}

// largest computes one entry of the largest block's table from its slices.
func (s Sums) largest(normal, z int) (sum int64) {
	r, slices := s.space.Order, s.tables[s.space.Dim-1]
	size := len(slices) / r
	if normal == 0 {
		return total(slices[z*size:][:r])
	}
	entry := (normal - 1) % r
	for at := (normal - 1) / r * r; at < len(slices); at += size {
		sum += slices[at+z]
		z -= entry
		if z < 0 {
			z += r
		}
	}
	return sum
}
