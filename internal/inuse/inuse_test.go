package inuse

import (
	"errors"
	"runtime"
	"testing"
)

func TestAValueIsReadOnceForAsLongAsItIsInUse(t *testing.T) {
	var values Values[[64]int]
	reads := 0
	get := func(source string) *[64]int {
		value, _ := values.Get(func() (*[64]int, error) { reads++; return new([64]int), nil }, []byte(source))
		return value
	}
	if _, err := values.Get(func() (*[64]int, error) { return nil, errors.New("failed") }, []byte("a")); err == nil {
		t.Error("a failed read gave no error")
	}
	kept := get("a")
	get("b")
	runtime.GC()
	if get("a") != kept || reads != 2 {
		t.Errorf("two values took %d reads", reads)
	}
	if get("b"); reads != 3 {
		t.Error("a value that nobody used stayed in memory")
	}
}
