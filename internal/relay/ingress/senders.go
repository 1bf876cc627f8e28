package ingress

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/fair"
)

// A NATS message does not say who sent it. So the gate tells every intake the sender of each inbox that it
// grants. A device can write any reply subject, but it cannot guess another's inbox, and those that it
// makes up all belong to the one unknown sender.
const (
	// sendersSubject carries a sender in eight bytes, and then an inbox prefix. Devices can neither read nor write it.
	sendersSubject = "senders"
	senderSize     = 8

	// An inbox is remembered for at least one generation after its last use.
	generationSize = 1 << 16
	generationTime = 10 * time.Minute
)

// AnnounceInbox tells all intakes whose inbox has a prefix. It needs a connection of [NATSUser].
func (n *NATS) AnnounceInbox(conn *nats.Conn, prefix string, sender fair.Sender) {
	// A device close by could send its first report before the message has come back to this intake.
	n.inboxes.add(prefix, sender)
	// If this is lost, the device counts as the unknown sender.
	_ = conn.Publish(sendersSubject, append(binary.BigEndian.AppendUint64(nil, uint64(sender)), prefix...))
}

// inboxes maps the prefixes of inboxes to their senders.
type inboxes struct {
	mu            sync.Mutex
	recent, older map[string]fair.Sender
	began         time.Time
}

func (b *inboxes) follow(ctx context.Context, conn *nats.Conn) error {
	subscription, err := conn.Subscribe(sendersSubject, func(message *nats.Msg) {
		if len(message.Data) > senderSize {
			b.add(string(message.Data[senderSize:]), fair.Sender(binary.BigEndian.Uint64(message.Data)))
		}
	})
	if err == nil {
		context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	}
	return err
}

func (b *inboxes) add(prefix string, sender fair.Sender) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.remember(prefix, sender)
}

// remember needs the lock.
func (b *inboxes) remember(prefix string, sender fair.Sender) {
	if len(b.recent) == generationSize || time.Since(b.began) > generationTime {
		b.older, b.recent, b.began = b.recent, map[string]fair.Sender{}, time.Now()
	}
	b.recent[prefix] = sender
}

// sender returns zero for a reply subject under no known inbox.
func (b *inboxes) sender(reply string) fair.Sender {
	// A prefix is the first two tokens.
	_, rest, _ := strings.Cut(reply, ".")
	hash, _, _ := strings.Cut(rest, ".")
	prefix := reply[:len(reply)-len(rest)+len(hash)]
	b.mu.Lock()
	defer b.mu.Unlock()
	if sender, known := b.recent[prefix]; known {
		return sender
	}
	sender, known := b.older[prefix]
	if known {
		b.remember(strings.Clone(prefix), sender)
	}
	return sender
}

// importedSender reads the header that NATS itself writes on a message from another account.
func importedSender(message *nats.Msg) fair.Sender {
	var client struct{ Host string }
	_ = json.Unmarshal([]byte(message.Header.Get("Nats-Request-Info")), &client) // Without it, the sender is unknown.
	return fair.SenderAt(client.Host)
}
