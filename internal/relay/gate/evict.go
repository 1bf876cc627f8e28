package gate

import (
	"context"
	"math"
	"runtime/metrics"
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
	// The connections are listed this often, and also whenever a worker lags or intakes have had so many bytes for devices.
	listingInterval  = 500 * time.Millisecond
	bytesPerListing  = 16 << 20
	lagCheckInterval = 50 * time.Millisecond
	// A client needs one subscription to its inbox.
	maxAnswerCopies = 4

	// NATS buffers up to 257 KiB of an unfinished message for each connection, and does not say which have one. So once
	// the process has grown by maxGrowth while a sender had more than usualConnections, it keeps only that many.
	usualConnections = 256
	maxGrowth        = 128 << 20
	// Within this time Go collects garbage at least once. Until then, evicted connections may still count as live.
	collectionInterval = 3 * time.Minute
)

// Evictor keeps devices from filling an embedded server. NATS limits each connection alone, and takes
// connections in order of arrival. An evictor disconnects the heaviest senders when the server nears
// its limit of connections, holds too much that devices or workers have not read, or grows under one sender's connections.
type Evictor struct {
	current    func() *server.Server
	maxDevices int
	// behindProxy says that all WebSocket and MQTT clients may have the proxy's address.
	behindProxy bool
	liveBytes   func() int

	mu       sync.Mutex
	sent     int
	listedAt time.Time
	// workers has the ids of the workers' connections.
	workers []uint64
	// unansweredBefore is what each connection had sent without an answer when no worker lagged, in bytes.
	unansweredBefore map[uint64]int
	barred           map[fair.Sender]bool
	// baseline is the process's memory when no sender had more than the usual connections.
	baseline int
	// grownAt is when connections were last evicted for the memory that they took.
	grownAt time.Time
	// congestedUntil is when NATS will have freed what evicted devices left unread.
	congestedUntil time.Time
}

// NewEvictor takes a function that returns the running server, and that server's limit of connections.
func NewEvictor(current func() *server.Server, maxConnections int, behindProxy bool) *Evictor {
	return &Evictor{
		current: current, maxDevices: maxConnections - maxConnections/8, behindProxy: behindProxy, liveBytes: liveBytes,
		baseline: liveBytes(), unansweredBefore: map[uint64]int{}, barred: map[fair.Sender]bool{},
	}
}

// liveBytes is the heap that the last garbage collection kept, and the stacks.
func liveBytes() int {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

// Run works until the context ends.
func (e *Evictor) Run(ctx context.Context) {
	for bus.Sleep(ctx, lagCheckInterval) {
		e.mu.Lock()
		if time.Since(e.listedAt) >= listingInterval || e.workerLags() {
			e.evict()
		}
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

// Multiplies reports whether a device has subscribed to a reply subject so often that an answer would take many times its size.
func (e *Evictor) Multiplies(reply string) bool {
	devices, err := e.current().LookupAccount(devicesAccount)
	return err == nil && devices.Interest(reply) > maxAnswerCopies
}

func (e *Evictor) evict() {
	e.sent, e.listedAt = 0, time.Now()
	edge := e.current()
	listing, err := edge.Connz(&server.ConnzOptions{Username: true, Limit: math.MaxInt32, Sort: server.ByLast})
	if err != nil {
		return
	}
	var devices []*server.ConnInfo
	lagging := false
	e.workers = nil
	for _, client := range listing.Conns {
		// Workers are never evicted. A client has no account until it has signed in.
		if client.IP == "" || client.Account != "" && client.AuthorizedUser != report.DeviceUser {
			e.workers, lagging = append(e.workers, client.Cid), lagging || lags(client)
		} else {
			devices = append(devices, client)
		}
	}
	evicted := append(e.surplusIfGrown(devices), e.flooders(devices, lagging)...)
	connections, unread := fair.NewPool(e.maxDevices), fair.NewPool(maxUnreadBytes)
	for _, client := range slices.Backward(devices) {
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

// surplusIfGrown returns the connections beyond each sender's usual number, if the process has grown too much.
// The devices must be sorted with the most recently active first.
func (e *Evictor) surplusIfGrown(devices []*server.ConnInfo) (surplus []uint64) {
	counts := map[fair.Sender]int{}
	for _, client := range devices {
		if e.behindProxy && client.Type != "nats" {
			continue
		}
		sender := fair.SenderAt(client.IP)
		counts[sender]++
		if counts[sender] > usualConnections {
			surplus = append(surplus, client.Cid)
		}
	}
	live := e.liveBytes()
	if live < e.baseline || len(surplus) == 0 && time.Since(e.grownAt) > collectionInterval {
		e.baseline = live
	}
	if len(surplus) == 0 || live-e.baseline <= maxGrowth {
		return nil
	}
	e.grownAt = time.Now()
	return surplus
}
