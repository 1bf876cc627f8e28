package relay

import (
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

// startNATS returns a connection to a new server that has the streams of both the edge and the core.
func startNATS(t *testing.T) *bus.Conn {
	t.Helper()
	running, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	testbed.Check(t, err)
	running.Start()
	t.Cleanup(func() { running.Shutdown(); running.WaitForShutdown() })
	testbed.Eventually(t, "NATS is ready", func() bool { return running.ReadyForConnections(time.Second) })
	conn, err := bus.Connect(bus.Endpoint{InProcess: running, Log: zerolog.Nop()})
	testbed.Check(t, err)
	t.Cleanup(conn.Close)
	sizing := bus.Sizing{MaxBytes: 256 << 20}
	testbed.Check(t, errors.Join(conn.SetUpEdge(t.Context(), sizing), conn.SetUpCore(t.Context(), sizing)))
	return conn
}

func TestTakeoverKeepsThePinnedExtent(t *testing.T) {
	ctx, claims := t.Context(), startNATS(t).Documents(bus.ClaimsStream)
	first, err := takeClaim(ctx, claims, "pool", time.Now())
	testbed.Check(t, err)
	pinned := extent{First: 3, Through: 9, Messages: 4}
	testbed.Check(t, first.pin(ctx, pinned))
	record, err := claims.Peek(ctx, "pool")
	testbed.Check(t, err)

	if _, err := takeClaim(ctx, claims, "pool", record.Time); !errors.Is(err, bus.ErrConflict) {
		t.Fatalf("a live claim was taken: %v", err)
	}
	second, err := takeClaim(ctx, claims, "pool", record.Time.Add(claimDuration))
	testbed.Check(t, err)
	if second.pinned != pinned {
		t.Errorf("the extent became %+v", second.pinned)
	}
	if err := first.pin(ctx, extent{First: 3, Through: 20, Messages: 9}); !errors.Is(err, bus.ErrConflict) {
		t.Errorf("the first relay could still change the extent: %v", err)
	}
	testbed.Check(t, first.release(ctx))
	if _, err := claims.Peek(ctx, "pool"); err != nil {
		t.Errorf("the first relay released the second one's claim: %v", err)
	}
}
