package gate

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/report"
)

const (
	// maxUnreadBytes is for all devices together. NATS's own limit is as large, but for each connection.
	maxUnreadBytes = 64 << 20
	// The connections are listed this often, and also whenever intakes have had so many bytes for devices.
	listingInterval = 500 * time.Millisecond
	bytesPerListing = 16 << 20
)

// Evictor keeps devices from filling an embedded server. NATS limits each connection alone, and takes
// connections in order of arrival. An evictor disconnects the heaviest senders when the server nears
// its limit of connections, or holds too much that devices have not read.
type Evictor struct {
	current    func() *server.Server
	maxDevices int

	mu   sync.Mutex
	sent int
	// congestedUntil is when NATS will have freed what evicted devices left unread.
	congestedUntil time.Time
}

// NewEvictor takes a function that returns the running server, and that server's limit of connections.
func NewEvictor(current func() *server.Server, maxConnections int) *Evictor {
	return &Evictor{current: current, maxDevices: maxConnections - maxConnections/8}
}

// Run works until the context ends.
func (e *Evictor) Run(ctx context.Context) {
	for bus.Sleep(ctx, listingInterval) {
		e.mu.Lock()
		e.evict()
		e.mu.Unlock()
	}
}

// Congested is told how many bytes are due to be sent to a device. It reports whether the server
// holds so much for devices that they should be sent little more.
func (e *Evictor) Congested(sent int) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sent += sent
	if e.sent > bytesPerListing {
		e.evict()
	}
	return time.Now().Before(e.congestedUntil)
}

func (e *Evictor) evict() {
	e.sent = 0
	edge := e.current()
	listing, err := edge.Connz(&server.ConnzOptions{Username: true, Limit: math.MaxInt32, Sort: server.ByLast})
	if err != nil {
		return
	}
	var evicted []uint64
	connections, unread := fair.NewPool(e.maxDevices), fair.NewPool(maxUnreadBytes)
	for _, client := range slices.Backward(listing.Conns) {
		// Workers are never evicted. A client has no account until it has signed in.
		if client.IP == "" || client.Account != "" && client.AuthorizedUser != report.DeviceUser {
			continue
		}
		sender, evict := fair.SenderAt(client.IP), func() { evicted = append(evicted, client.Cid) }
		if len(listing.Conns) > e.maxDevices {
			connections.Claim(sender, 1, evict)
		}
		if client.Pending > 0 {
			unread.Claim(sender, client.Pending, func() {
				evict()
				// NATS goes on trying to write to a connection that it closes.
				e.congestedUntil = time.Now().Add(server.DEFAULT_FLUSH_DEADLINE)
			})
		}
	}
	for _, id := range evicted {
		_ = edge.DisconnectClientByID(id) // It may have gone already.
	}
}
