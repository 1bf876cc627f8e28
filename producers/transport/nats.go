package transport

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
)

// Send has at most this much unacknowledged at once, which is well below the size of a stream's inbound queue.
const (
	maxFlightReports = 2048
	maxFlightBytes   = 4 << 20
)

var errNoListener = errors.New("nothing at the edge takes the request; check that a relay is running")

func (t *natsTransport) Send(ctx context.Context, reports [][]byte) ([]bool, error) {
	acked := make([]bool, len(reports))
	rejected := map[int]string{}
	err := t.withInbox(ctx, func(conn *nats.Conn, replies *nats.Subscription, inbox string) error {
		var refusal error
		waiting := make(map[int]bool)
		for next, flightBytes := 0, 0; ; {
			// After a refusal, such as a full stream, nothing more is published, and the loop only collects outstanding replies.
			for ; refusal == nil && next < len(reports) && len(waiting) < maxFlightReports && flightBytes < maxFlightBytes; next++ {
				route, err := report.ParseRoute(reports[next])
				if err != nil || int64(len(reports[next])) > conn.MaxPayload() {
					rejected[next] = malformed
					continue
				}
				if err := conn.PublishRequest(route.Subject(), inbox+strconv.Itoa(next), reports[next]); err != nil {
					return err
				}
				waiting[next] = true
				flightBytes += len(reports[next])
			}
			if len(waiting) == 0 {
				return refusal
			}
			reply, err := nextReply(ctx, replies)
			if err != nil {
				return err
			}
			i, err := strconv.Atoi(strings.TrimPrefix(reply.Subject, inbox))
			if err != nil || !waiting[i] {
				continue
			}
			delete(waiting, i)
			flightBytes -= len(reports[i])
			answer := parseAnswer(reply.Data)
			t.edge.noteTime(unixTime(answer.Time))
			switch {
			case answer.isAcknowledgement():
				acked[i] = true
			case answer.isFinal():
				rejected[i] = answer.explanation()
			case answer.isRefusal() || answer.Error != nil:
				refusal = answer.notStored()
			default:
				refusal = errors.New("the edge's answer is not an acknowledgement")
			}
		}
	})
	if err != nil {
		err = fmt.Errorf("send reports: %w", err)
	}
	return acked, withRejected(err, rejected)
}

func (t *natsTransport) Manifest(ctx context.Context) ([]byte, error) {
	var manifest []byte
	err := t.withInbox(ctx, func(conn *nats.Conn, replies *nats.Subscription, inbox string) error {
		for size := -1; len(manifest) != size; {
			offset := strconv.Itoa(len(manifest))
			if err := conn.PublishRequest(report.ManifestSubject, inbox+offset, []byte(offset)); err != nil {
				return err
			}
			reply, err := nextReply(ctx, replies)
			for err == nil && reply.Subject != inbox+offset { // Skip any second answer to the previous request.
				reply, err = nextReply(ctx, replies)
			}
			if err != nil {
				return err
			}
			whole, err := strconv.Atoi(reply.Header.Get(report.ManifestSizeHeader))
			switch {
			case err != nil || len(reply.Data) == 0 || len(manifest)+len(reply.Data) > whole:
				return errors.New("the edge has no whole manifest to give; check that the collector has published one")
			case whole > config.MaxManifestBytes:
				return errManifestTooLarge
			case size >= 0 && whole != size:
				return errors.New("it was replaced meanwhile; try again")
			}
			seconds, _ := strconv.ParseInt(reply.Header.Get("Hushgram-Time"), 10, 64) // Zero means that the edge gives no time.
			t.edge.noteTime(unixTime(seconds))
			size, manifest = whole, append(manifest, reply.Data...)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("fetch the manifest: %w", err)
	}
	return manifest, nil
}

func nextReply(ctx context.Context, replies *nats.Subscription) (*nats.Msg, error) {
	waiting := ctx
	if ready, _, _ := replies.Pending(); ready == 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, answerTimeout)
		defer cancel()
	}
	reply, err := replies.NextMsgWithContext(waiting)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, errNoListener
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return nil, fmt.Errorf("the edge gave no answer in %s", answerTimeout)
	}
	return reply, err
}
