package privacy

// Noise gives the variances and covariances with which the planned mechanism would estimate some counts, among a
// number of devices that may also hold other values.
func (p Plan) Noise(counts []float64, devices float64) Unbiased {
	m, u := p.mechanism, NewUnbiased(len(counts))
	for i, count := range counts {
		u.Counts[i], u.Variances[i] = count, m.plannedVariance(count/devices, devices)
		if !m.params.IsSet() {
			u.Covariances[i] = m.rates().Covariance(count, devices)
		}
	}
	return u
}

// FlagCovariance is [Mechanism.FlagCovariance] for the planned mechanism.
func (p Plan) FlagCovariance(both, one, neither float64) float64 {
	return p.mechanism.FlagCovariance(both, one, neither)
}

// MeanVariance predicts the variance of a private group's mean, as a fraction of the range. The group
// has a share of the devices, and its numbers are evenly spread between two fractions of the range.
func (p Plan) MeanVariance(from, to, share, devices float64) float64 {
	const points = 1000
	size := share * devices
	group := groupSums{size: size}
	for i := range points {
		t := 2*(from+(to-from)*(float64(i)+0.5)/points) - 1
		group.sum += size / points * t
		group.squares += size / points * p.mechanism.piecewise.Square(t)
		group.plainSquares += size / points * t * t
	}
	return p.mechanism.sumNoise(devices, []groupSums{group}, []float64{-group.sum / size}, []float64{1}) / (4 * size * size)
}
