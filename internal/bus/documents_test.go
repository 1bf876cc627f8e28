package bus_test

import (
	"bytes"
	"testing"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestReadersGetADocumentsPackedForm(t *testing.T) {
	ctx, store := t.Context(), connect(t, bus.Sizing{}).Documents(bus.ClaimsStream)
	var revision uint64
	for round, size := range []int{10, 2*bus.ChunkSize + 1, 10} {
		packed := bytes.Repeat([]byte{byte(round + 1)}, bus.ChunkSize+1)
		revision = testbed.Must(store.SwapPacked(ctx, "key", revision, make([]byte, size), nil, packed))
		if document := testbed.Must(store.Get(ctx, "key")); !bytes.Equal(document.Body, packed) {
			t.Fatalf("round %d: read %d bytes", round, len(document.Body))
		}
	}
	if keys, _, _ := store.Keys(ctx, ">"); len(keys) != 1+1+2 {
		t.Errorf("old chunks remain: %v", keys)
	}
}
