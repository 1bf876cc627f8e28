package ingress

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/relay/intake"
	"github.com/hushgram/hushgram/internal/report"
)

// NATSUser is the intake's name in the devices' account. Its password is the relay's token.
const NATSUser = "intake"

const (
	// queueGroup spreads the messages over all intakes.
	queueGroup = "intakes"
	// manifestPieceSize fits the largest message of the devices' account.
	manifestPieceSize = report.MaxSize
	maxReplyLength    = 256
	// NATS keeps a copy of each answer until its device reads it, so this also limits how fast that memory grows.
	manifestBytesPerSecond, congestedBytesPerSecond = 128 << 20, 4 << 20
	leastManifestCost                               = 4 << 10

	// The NATS client drops anybody's messages once 64 MiB or 500,000 wait for one subscription. So they
	// wait in a fair queue instead, in which the heaviest senders lose theirs without an answer.
	maxBacklogBytes = 48 << 20
	// messageOverhead is about what a waiting message costs beyond its bytes.
	messageOverhead = 256
)

// Server is what an embedded NATS server can tell about the answers that wait for devices.
type Server interface {
	// Congested is told the size of each piece of the manifest that is due. While it reports true, far fewer are sent.
	Congested(sent int) bool
	// Multiplies reports whether a device would get many copies of an answer.
	Multiplies(reply string) bool
}

// NATS is the way in for NATS, WebSocket and MQTT clients, which all publish to the edge's server.
type NATS struct {
	// Server is nil unless the edge's server is embedded.
	Server Server

	intake                        *intake.Intake
	inboxes                       inboxes
	settled                       settledReports
	backlog                       *fair.Queue
	manifests, congestedManifests *fair.Rate
	// ack is the same for every report until the time in it changes.
	ack atomic.Pointer[encodedAck]
}

type encodedAck struct {
	time int64
	json []byte
}

// NewNATS prepares the way in, without using the network.
func NewNATS(in *intake.Intake) *NATS {
	return &NATS{
		intake: in, backlog: fair.NewQueue(maxBacklogBytes),
		manifests: fair.NewRate(manifestBytesPerSecond), congestedManifests: fair.NewRate(congestedBytesPerSecond),
	}
}

// origin is who sent a message, and where its answer may go. That is empty if it may get none.
type origin struct {
	sender fair.Sender
	reply  string
}

// ServeDevices takes the reports and manifest requests of the devices' account, until the context ends.
func (n *NATS) ServeDevices(ctx context.Context, conn *nats.Conn) error {
	return cmp.Or(n.inboxes.follow(ctx, conn), n.serve(ctx, conn, func(message *nats.Msg) origin {
		reply := replyUnder("_I.", message)
		return origin{n.inboxes.sender(reply), reply}
	}))
}

// ServeImports does the same in the relay's account. That imports the messages of MQTT clients, and
// those of all devices if a stock server has the first release's edge.conf.
func (n *NATS) ServeImports(ctx context.Context, conn *nats.Conn) error {
	return n.serve(ctx, conn, func(message *nats.Msg) origin {
		// NATS puts a subject of its own in place of an inbox in another account.
		return origin{importedSender(message), cmp.Or(replyUnder("_R_.", message), replyUnder("_INBOX.", message))}
	})
}

func (n *NATS) serve(ctx context.Context, conn *nats.Conn, originOf func(*nats.Msg) origin) error {
	subscribe := func(subject string, handle func(*nats.Msg, origin)) error {
		subscription, err := conn.QueueSubscribe(subject, queueGroup, func(message *nats.Msg) {
			from := originOf(message)
			n.backlog.Add(from.sender, message.Size()+messageOverhead, func() { handle(message, from) })
		})
		if err != nil {
			return err
		}
		// The other intakes then get this one's share. If this fails, the connection is gone, which has the same effect.
		context.AfterFunc(ctx, func() { _ = subscription.Drain() })
		return nil
	}
	return cmp.Or(
		subscribe(report.Subjects, func(message *nats.Msg, from origin) { n.takeReport(conn, message, from) }),
		subscribe(report.ManifestSubject, func(request *nats.Msg, from origin) { n.giveManifest(ctx, request, from) }),
	)
}

// mayAnswer keeps a device from filling the server by subscribing to its inbox many times over.
func (n *NATS) mayAnswer(to origin) bool {
	return to.reply != "" && (n.Server == nil || !n.Server.Multiplies(to.reply))
}

func (n *NATS) takeReport(conn *nats.Conn, message *nats.Msg, from origin) {
	subject, sealed, replayed := message.Subject, message.Data, hasStoredCopy(message)
	// The data shares its memory with the header, which a device can make as large as a message.
	if message.Size() > len(subject)+len(message.Reply)+len(sealed) {
		sealed = bytes.Clone(sealed)
	}
	n.intake.Submit(intake.Submission{Reports: [][]byte{sealed}, Subject: subject, Sender: from.sender}, func(outcome intake.Outcome) {
		if replayed && outcome.Settled() {
			n.settled.add(subject, sealed, outcome.Refusal)
		}
		if n.mayAnswer(from) {
			_ = conn.Publish(from.reply, n.encode(outcome)) // A device that gets no answer sends again.
		}
	})
}

func (n *NATS) giveManifest(ctx context.Context, request *nats.Msg, from origin) {
	if !n.mayAnswer(from) {
		return
	}
	signed := n.intake.Manifest(ctx)
	// Anything but a number asks for the beginning.
	offset, _ := strconv.Atoi(string(request.Data))
	rest := signed[min(max(offset, 0), len(signed)):]
	piece := rest[:min(len(rest), manifestPieceSize)]
	if !n.maySend(from.sender, len(piece)) {
		signed, piece = nil, nil
	}
	// A size of zero says that there is no manifest to give now. A device that gets no answer asks again.
	_ = request.RespondMsg(&nats.Msg{
		Header: nats.Header{
			report.ManifestSizeHeader: {strconv.Itoa(len(signed))},
			report.TimeHeader:         {strconv.FormatInt(n.intake.Time().Unix(), 10)},
		},
		Data: piece,
	})
}

func (n *NATS) maySend(sender fair.Sender, size int) bool {
	cost := max(size, leastManifestCost)
	if !n.manifests.Allow(sender, cost) {
		return false
	}
	return n.Server == nil || !n.Server.Congested(size) || n.congestedManifests.Allow(sender, cost)
}

// replyUnder returns a message's reply subject if it is well formed and has a prefix. NATS does not check it
// against the sender's rights. Answering any other could reach a stream, or put a device's words in the log.
func replyUnder(prefix string, message *nats.Msg) string {
	reply := message.Reply
	if len(reply) > maxReplyLength || !strings.HasPrefix(reply, prefix) || strings.Contains(reply, "..") || strings.HasSuffix(reply, ".") {
		return ""
	}
	return reply
}

func (n *NATS) encode(outcome intake.Outcome) []byte {
	now := n.intake.Time()
	if ack := n.ack.Load(); outcome.Refusal == nil && ack != nil && ack.time == now.Unix() {
		return ack.json
	}
	// A message holds one report, so there is nothing to list. This type always encodes.
	encoded, _ := json.Marshal(intake.Outcome{Refusal: outcome.Refusal}.Answer(now))
	if outcome.Refusal == nil {
		n.ack.Store(&encodedAck{time: now.Unix(), json: encoded})
	}
	return encoded
}
