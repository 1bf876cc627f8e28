package gate

import (
	"slices"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/internal/fair"
)

// NATS takes messages from devices however far the intake has fallen behind, and disconnects the intake once
// 64 MiB wait for it. It cannot be told to slow one client down, so an evictor disconnects the flooders first.
const (
	// A worker lags once the server holds this much for it.
	laggingBytes = 8 << 20
	// maxUnansweredBytes is for all devices together. The SDK and a simulated fleet wait for answers, and stay below it.
	maxUnansweredBytes = 20 << 20
	// messageOverhead is about the size of a message's subjects, which NATS leaves out of a client's count.
	messageOverhead = 128
)

// Bars reports whether a sender has been disconnected for a flood with which the workers have not caught up yet.
func (e *Evictor) Bars(sender fair.Sender) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.barred[sender]
}

// workerLags is far cheaper than a listing of all connections.
func (e *Evictor) workerLags() bool {
	return slices.ContainsFunc(e.workers, func(id uint64) bool {
		found, err := e.current().Connz(&server.ConnzOptions{CID: id})
		return err == nil && slices.ContainsFunc(found.Conns, lags)
	})
}

func lags(worker *server.ConnInfo) bool { return worker.Pending > laggingBytes }

// flooders returns the connections of the senders that have sent most without an answer since the workers last kept up.
func (e *Evictor) flooders(devices []*server.ConnInfo, lagging bool) (evicted []uint64) {
	if !lagging {
		clear(e.barred)
		clear(e.unansweredBefore)
	}
	pool := fair.NewPool(maxUnansweredBytes)
	for _, client := range devices {
		if client.InMsgs <= client.OutMsgs {
			continue
		}
		unanswered := int((client.InMsgs - client.OutMsgs) * (client.InBytes/client.InMsgs + messageOverhead))
		if !lagging {
			e.unansweredBefore[client.Cid] = unanswered
			continue
		}
		sender := fair.SenderAt(client.IP)
		pool.Claim(sender, max(0, unanswered-e.unansweredBefore[client.Cid]), func() {
			evicted, e.barred[sender] = append(evicted, client.Cid), true
		})
	}
	return evicted
}
