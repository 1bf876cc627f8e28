package gate

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/report"
)

const (
	// maxUnreadBytes is for all devices together. NATS's own limit is as large, but for each connection.
	maxUnreadBytes = 64 << 20
	// Listing many connections is slow, so the pause between two lists grows with the time that one takes.
	shortestPause, pausePerListing = 100 * time.Millisecond, 50
)

// Evict keeps devices from filling an embedded server, until the context ends. NATS limits each connection
// alone, and takes connections in order of arrival. This disconnects the heaviest senders when the server
// nears its limit of connections, or holds too much that devices have not read.
func Evict(ctx context.Context, current func() *server.Server, maxConnections int) {
	for pause := shortestPause; bus.Sleep(ctx, pause); {
		began := time.Now()
		evictOnce(current(), maxConnections-maxConnections/8)
		pause = min(max(shortestPause, pausePerListing*time.Since(began)), 10*shortestPause)
	}
}

func evictOnce(edge *server.Server, maxDevices int) {
	listing, err := edge.Connz(&server.ConnzOptions{Username: true, Limit: math.MaxInt32, Sort: server.ByLast})
	if err != nil {
		return
	}
	var evicted []uint64
	connections, unread := fair.NewPool(maxDevices), fair.NewPool(maxUnreadBytes)
	for _, client := range slices.Backward(listing.Conns) {
		// Workers are never evicted. A client has no account until it has signed in.
		if client.IP == "" || client.Account != "" && client.AuthorizedUser != report.DeviceUser {
			continue
		}
		sender, evict := fair.SenderAt(client.IP), func() { evicted = append(evicted, client.Cid) }
		if len(listing.Conns) > maxDevices {
			connections.Claim(sender, 1, evict)
		}
		if client.Pending > 0 {
			unread.Claim(sender, client.Pending, evict)
		}
	}
	for _, id := range evicted {
		_ = edge.DisconnectClientByID(id) // It may have gone already.
	}
}
