package bus_test

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestAReceiptNamesItsLossWithoutCountingTheEdgesWrites(t *testing.T) {
	ctx, conn := t.Context(), connect(t, bus.Sizing{})
	testbed.Check(t, conn.SetUpEdge(ctx, bus.Sizing{}))
	claims, lossIDs := conn.Documents(bus.ClaimsStream), map[string]bool{}
	for range 2 {
		testbed.Check(t, claims.RaiseReceipt(ctx, 7))
		receipt := testbed.Must(claims.Receipt(ctx))
		var (
			fields      map[string]any
			atCollector bus.Receipt
		)
		sent := testbed.Must(json.Marshal(receipt))
		testbed.Check(t, json.Unmarshal(sent, &fields))
		testbed.Check(t, json.Unmarshal(sent, &atCollector))
		if !slices.Equal(slices.Sorted(maps.Keys(fields)), []string{"sequence", "time"}) || atCollector.LossID() != receipt.LossID() {
			t.Errorf("the collector gets %s for the loss %s", sent, receipt.LossID())
		}
		lossIDs[receipt.LossID()] = true
		testbed.Check(t, claims.RemoveReceipt(ctx, receipt))
	}
	if len(lossIDs) != 2 {
		t.Errorf("two losses that end at one sequence are both %v", lossIDs)
	}
}
