package projective

// IsPrime tests by trial division; orders are small.
func IsPrime(n int) bool {
	for d := 2; d <= n/d; d++ {
		if n%d == 0 {
			return false
		}
	}
	return n >= 2
}

// NextPrime returns the least prime that is at least n.
func NextPrime(n int) int {
	for !IsPrime(n) {
		n++
	}
	return n
}

// product multiplies in 64 bits, for the sake of 32-bit devices.
func product(a, b, modulus int) int {
	return int(int64(a) * int64(b) % int64(modulus))
}

func inverse(a, prime int) int {
	result := 1
	for exponent := prime - 2; exponent > 0; exponent >>= 1 {
		if exponent&1 == 1 {
			result = product(result, a, prime)
		}
		a = product(a, a, prime)
	}
	return result
}

// Scatter is a fixed permutation of 0…size-1. Estimates of collinear values
// are correlated, so neighbours in a dictionary, which analysts add up, must
// not be neighbours in the space.
type Scatter struct{ size, prime, stride int }

// NewScatter steps by the golden ratio of the next prime.
func NewScatter(size int) Scatter {
	prime := NextPrime(size)
	return Scatter{size, prime, int(int64(prime) * 618034 / 1000000)}
}

// At returns the place of i.
func (s Scatter) At(i int) int {
	for {
		i = product(i, s.stride, s.prime)
		if i < s.size {
			return i
		}
	}
}
