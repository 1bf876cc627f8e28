package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/hushgram/hushgram/internal/report"
)

const (
	// mqttAPI is where the edge's account imports two calls on the stream of retained MQTT messages.
	mqttAPI        = "mqtt.API"
	retainedStream = "$MQTT_rmsgs"
	retainedPrefix = "$MQTT.rmsgs."
)

// DiscardRetained makes the edge forget the messages that MQTT clients ask it to retain, which would stay on its
// disk for ever under topics of their choice. Each then replaces the last, and expires after a second.
// NATS creates the stream when the first client connects, so this does nothing until then.
func (c *Conn) DiscardRetained(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	mqtt, err := jetstream.NewWithAPIPrefix(c.NATS, mqttAPI)
	if err != nil {
		return err
	}
	stream, err := mqtt.Stream(ctx, retainedStream)
	// The first release's edge.conf lacks the import, so nothing responds.
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, nats.ErrNoResponders) {
		return nil
	}
	if err != nil || stream.CachedInfo().Config.SubjectTransform != nil {
		return err
	}
	config := stream.CachedInfo().Config
	config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: retainedPrefix + report.Subjects, Destination: retainedPrefix + "discarded"}
	config.MaxAge, config.Duplicates = time.Second, shortestDuplicateWindow
	_, err = mqtt.UpdateStream(ctx, config)
	return err
}
