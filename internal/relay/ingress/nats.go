package ingress

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go"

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
)

// NATS is the way in for NATS, WebSocket and MQTT clients, which all publish to the edge's server.
type NATS struct {
	intake *intake.Intake
	// ack is the same for every report until the time in it changes.
	ack atomic.Pointer[encodedAck]
}

type encodedAck struct {
	time int64
	json []byte
}

// NewNATS prepares the way in, without using the network.
func NewNATS(in *intake.Intake) *NATS { return &NATS{intake: in} }

// Serve takes the reports and manifest requests that are published in a connection's account, until the context ends.
func (n *NATS) Serve(ctx context.Context, conn *nats.Conn) error {
	return errors.Join(
		subscribe(ctx, conn, report.Subjects, func(message *nats.Msg) { n.takeReport(conn, message) }),
		subscribe(ctx, conn, report.ManifestSubject, func(request *nats.Msg) { n.giveManifest(ctx, request) }),
	)
}

func (n *NATS) takeReport(conn *nats.Conn, message *nats.Msg) {
	reply := message.Reply
	n.intake.Submit(intake.Submission{Reports: [][]byte{message.Data}, Subject: message.Subject}, func(outcome intake.Outcome) {
		if isInbox(reply) {
			_ = conn.Publish(reply, n.encode(outcome)) // A device that gets no answer sends again.
		}
	})
}

func (n *NATS) giveManifest(ctx context.Context, request *nats.Msg) {
	if !isInbox(request.Reply) {
		return
	}
	signed := n.intake.Manifest(ctx)
	// Anything but a number asks for the beginning.
	offset, _ := strconv.Atoi(string(request.Data))
	rest := signed[min(max(offset, 0), len(signed)):]
	// A size of zero says that there is no manifest yet. A device that gets no answer asks again.
	_ = request.RespondMsg(&nats.Msg{
		Header: nats.Header{
			report.ManifestSizeHeader: {strconv.Itoa(len(signed))},
			report.TimeHeader:         {strconv.FormatInt(n.intake.Time().Unix(), 10)},
		},
		Data: rest[:min(len(rest), manifestPieceSize)],
	})
}

func subscribe(ctx context.Context, conn *nats.Conn, subject string, handle nats.MsgHandler) error {
	subscription, err := conn.QueueSubscribe(subject, queueGroup, handle)
	if err != nil {
		return err
	}
	// The other intakes then get this one's share. If this fails, the connection is gone, which has the same effect.
	context.AfterFunc(ctx, func() { _ = subscription.Drain() })
	return nil
}

// isInbox reports whether a reply subject may be answered. NATS does not check it against the
// sender's rights, so it could name any subject. MQTT messages have none.
func isInbox(reply string) bool {
	// "_R_" is what NATS puts in place of an inbox in another account.
	prefix, _, _ := strings.Cut(reply, ".")
	return len(reply) <= maxReplyLength && (prefix == "_I" || prefix == "_R_" || prefix == "_INBOX")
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
