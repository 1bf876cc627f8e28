package config

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"unicode/utf8"
)

// listIndex finds the positions of a list's values. It is a hash table with linear probing, because
// for a large dictionary a map takes four times the memory and far longer to build.
type listIndex struct {
	values []string
	// slots holds one more than a position, or 0. At least half of them are 0.
	slots []int32
}

var indexSeed = maphash.MakeSeed()

// slot is the one that holds a value's position, or else the one that would.
func (x listIndex) slot(value string) *int32 {
	i := int(maphash.String(indexSeed, value) % uint64(len(x.slots)))
	for x.slots[i] != 0 && x.values[x.slots[i]-1] != value {
		i = (i + 1) % len(x.slots)
	}
	return &x.slots[i]
}

// find gives the length of the list for a value that is not listed, which is the position of a catch-all.
func (x listIndex) find(value string) (position int, listed bool) {
	if len(x.values) > 0 {
		if found := *x.slot(value); found > 0 {
			return int(found - 1), true
		}
	}
	return len(x.values), false
}

// indexList refuses repeated, long or unnormalized values.
func indexList(field string, values []string, maxBytes int) (listIndex, error) {
	if len(values) > MaxValues {
		return listIndex{}, fieldError(field, "has %d entries; keep to %d", len(values), MaxValues)
	}
	index := listIndex{values, make([]int32, 3*len(values))}
	for i, value := range values {
		slot := index.slot(value)
		if *slot == 0 && len(value) <= maxBytes && normalize(value) == value && utf8.ValidString(value) {
			*slot = int32(i + 1)
			continue
		}
		entry := fmt.Sprintf("%s[%d]", field, i)
		if *slot > 0 {
			return listIndex{}, fieldError(entry, "%.70q repeats entry %d, perhaps in another Unicode form; remove one", value, *slot)
		}
		return listIndex{}, cmp.Or(checkText(entry, value, maxBytes), fieldError(entry, "is not in Unicode form NFC"))
	}
	return index, nil
}
