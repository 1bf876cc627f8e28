package privacy

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
)

// Memo holds a device's permanent choices and memoized answers for one
// longitudinal mechanism. The zero value is ready. It is as secret as the true
// values, and is not safe for concurrent use.
//
// It does not store the answers. It stores a secret from which the same answers
// are derived every time, so it stays small however long they are.
type Memo struct {
	owner  memoOwner
	secret [32]byte
	choice uint64
	inputs []uint32 // answered so far, ascending
	// unsaved stands for the inputs that the general second round has answered. Only
	// simulations count them, so they are not stored, and a device keeps no list of past values.
	unsaved []uint64
}

// memoOwner identifies the Params that a memo belongs to. Two randomizers that
// shared their noise would reveal more than their ε allows.
type memoOwner [8]byte

func ownerOf(p Params) memoOwner {
	text := fmt.Appendf(nil, "%s %x %x %d %d", p.Mechanism, math.Float64bits(p.Epsilon), math.Float64bits(p.EpsilonInf), p.Values, p.HashRange)
	if p.addsSecondRound() {
		text = fmt.Appendln(text, "", p.Groups, p.Levels, p.Run, p.Padding, p.Subset, p.Field, p.Rows, p.Width, p.Seed)
	}
	sum := sha256.Sum256(text)
	return memoOwner(sum[:])
}

// claim prepares a new memo for owner, and refuses one that has another owner.
func (m *Memo) claim(rng *Rand, owner memoOwner) error {
	if m == nil {
		return errors.New("a longitudinal mechanism needs the device's memo")
	}
	if m.owner == (memoOwner{}) {
		m.owner, m.choice = owner, rng.Uint64()
		for i := 0; i < len(m.secret); i += 8 {
			binary.BigEndian.PutUint64(m.secret[i:], rng.Uint64())
		}
	}
	if m.owner != owner {
		return errors.New("the memo belongs to a mechanism with other parameters: keep one memo for each")
	}
	return nil
}

// offset is the device's permanent random number from 0 to 1.
func (m *Memo) offset() float64 { return float64(m.choice>>11) * 0x1p-53 }

// noiseFor returns the same random stream whenever it is given the same key.
func (m *Memo) noiseFor(key []byte) *rand.Rand {
	seed := m.seed(key)
	if id := binary.BigEndian.Uint64(seed[:]); !slices.Contains(m.unsaved, id) {
		m.unsaved = append(slices.Clip(m.unsaved), id)
	}
	return rand.New(rand.NewChaCha8(seed))
}

// seed needs no HMAC, because the hash never leaves the device.
func (m *Memo) seed(key []byte) [32]byte { return sha256.Sum256(slices.Concat(m.secret[:], key)) }

// memory gives a Memo the methods of oracle.Memory without exporting them.
type memory Memo

func (m *memory) Choice() uint64 { return m.choice }

func (m *memory) Noise(input int) *rand.Rand {
	if at, found := slices.BinarySearch(m.inputs, uint32(input)); !found {
		// Clipping leaves any copy of the Memo as it was.
		m.inputs = slices.Insert(slices.Clip(m.inputs), at, uint32(input))
	}
	return rand.New(rand.NewChaCha8((*Memo)(m).seed(binary.BigEndian.AppendUint32(nil, uint32(input)))))
}

const (
	memoVersion = 1
	memoHeader  = 1 + 8 + 32 + 8
)

var errMemoDamaged = errors.New("the memoized answers are damaged: restore them from a backup, since new ones would spend privacy again")

// MarshalBinary encodes the memo with a format version and a checksum.
func (m *Memo) MarshalBinary() ([]byte, error) {
	data := slices.Concat([]byte{memoVersion}, m.owner[:], m.secret[:])
	data = binary.BigEndian.AppendUint64(data, m.choice)
	for _, input := range m.inputs {
		data = binary.BigEndian.AppendUint32(data, input)
	}
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), nil
}

// UnmarshalBinary leaves the memo as it was if data is damaged or too new.
func (m *Memo) UnmarshalBinary(data []byte) error {
	if len(data) > 0 && data[0] > memoVersion {
		return fmt.Errorf("the memoized answers have format %d, and this build reads format %d: upgrade it", data[0], memoVersion)
	}
	end := len(data) - crc32.Size
	if end < memoHeader || (end-memoHeader)%4 != 0 || end-memoHeader > 4*MaxValues ||
		data[0] != memoVersion || binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return errMemoDamaged
	}
	read := Memo{owner: memoOwner(data[1:]), secret: [32]byte(data[9:]), choice: binary.BigEndian.Uint64(data[41:])}
	least := uint32(0)
	for chunk := range slices.Chunk(data[memoHeader:end], 4) {
		input := binary.BigEndian.Uint32(chunk)
		if input < least || input >= MaxValues {
			return errMemoDamaged
		}
		read.inputs, least = append(read.inputs, input), input+1
	}
	*m = read
	return nil
}
