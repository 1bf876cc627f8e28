package bus

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/hushgram/hushgram/internal/report"
)

// MQTTUser is an intake's name in the account of MQTT clients. Its password is the relay's token.
const MQTTUser = "mqtt-intake"

// NATS creates these streams when the first MQTT client connects.
const (
	retainedStream, retainedPrefix   = "$MQTT_rmsgs", "$MQTT.rmsgs."
	publishedStream, publishedPrefix = "$MQTT_msgs", "$MQTT.msgs."
)

// maxPublishedBytes leaves room for sessions in the account's 256 MB, even with three replicas.
const maxPublishedBytes = 64 << 20

// MQTT manages the streams of the edge's MQTT account. It needs a connection of [MQTTUser].
type MQTT struct{ *Conn }

// DiscardRetained makes the edge forget the messages that MQTT clients ask it to retain, which would stay on its
// disk for ever under topics of their choice. Each then replaces the last, and expires after a second.
// It does nothing until a client has connected.
func (m MQTT) DiscardRetained(ctx context.Context) error {
	stream, err := m.JetStream.Stream(ctx, retainedStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	if err != nil || stream.CachedInfo().Config.SubjectTransform != nil {
		return err
	}
	config := stream.CachedInfo().Config
	config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: retainedPrefix + report.Subjects, Destination: retainedPrefix + "discarded"}
	config.MaxAge, config.Duplicates = time.Second, shortestDuplicateWindow
	_, err = m.JetStream.UpdateStream(ctx, config)
	return err
}

// SetUp makes a single server keep reports, and discard retained messages, from its very first MQTT
// client on. It creates the streams as NATS would.
func (m MQTT) SetUp(ctx context.Context) error {
	for _, stream := range []jetstream.StreamConfig{
		{Name: publishedStream, Subjects: []string{publishedPrefix + ">"}, Storage: jetstream.FileStorage, Retention: jetstream.InterestPolicy},
		{Name: retainedStream, Subjects: []string{retainedPrefix + ">"}, Storage: jetstream.FileStorage, MaxMsgsPerSubject: 1},
	} {
		if _, err := m.JetStream.CreateStream(ctx, stream); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return err
		}
	}
	if _, err := m.Reports(ctx); err != nil {
		return err
	}
	return m.DiscardRetained(ctx)
}

// Reports returns the consumer of the reports that were published with QoS 1 or 2. NATS stores each before
// it sends the PUBACK, and keeps it until this consumer acknowledges it. When the stream is full, it sends no PUBACK.
// The error is [jetstream.ErrStreamNotFound] if no client has connected yet.
func (m MQTT) Reports(ctx context.Context) (jetstream.Consumer, error) {
	stream, err := m.JetStream.Stream(ctx, publishedStream)
	if err != nil {
		return nil, err
	}
	if config := stream.CachedInfo().Config; config.Discard != jetstream.DiscardNew {
		config.Discard, config.MaxBytes = jetstream.DiscardNew, maxPublishedBytes
		if _, err := m.JetStream.UpdateStream(ctx, config); err != nil {
			return nil, err
		}
	}
	return stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: "intakes", FilterSubject: publishedPrefix + report.Subjects,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: 2 * RequestTimeout,
		// Reports that must wait for a newer manifest would otherwise hold up the rest.
		MaxAckPending: unlimited,
	})
}

// PublishedSubject is the subject on which a client published a message of [MQTT.Reports].
func PublishedSubject(message jetstream.Msg) string {
	return strings.TrimPrefix(message.Subject(), publishedPrefix)
}

// Oldest returns when NATS stored the oldest report that still waits for an intake, among those
// that match a filter of report subjects. The time is zero if there is none.
func (m MQTT) Oldest(ctx context.Context, filter string) (time.Time, error) {
	// The first release's edge.conf lacks this user, and keeps no MQTT reports.
	if m.Conn == nil || m.loginRefused.Load() {
		return time.Time{}, nil
	}
	oldest, err := m.Stream(publishedStream).Next(ctx, publishedPrefix+filter, 0)
	if errors.Is(err, ErrNotFound) || IsMissingStream(err) {
		return time.Time{}, nil
	}
	return oldest.Time, err
}

const (
	// missedPrefix has two tokens, so that [Conn.EdgeRecords] does not list these records.
	missedPrefix = "missed.mqtt."
	// missedLifetime is how long aggregators have to learn of a missed report.
	missedLifetime = 30 * 24 * time.Hour
)

// RecordMissed notes in the claims' stream that a window lacks a report which NATS acknowledged in time.
func (s DocumentStore) RecordMissed(ctx context.Context, window MetricWindow) error {
	_, err := PutRecord(ctx, s, missedPrefix+window.Key(), 0, window)
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}

// Missed lists the windows of [DocumentStore.RecordMissed]. It removes the oldest record if that has expired.
func (s DocumentStore) Missed(ctx context.Context) ([]MetricWindow, error) {
	keys, state, err := s.Keys(ctx, missedPrefix+"*.*")
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	var windows []MetricWindow
	for _, key := range keys {
		if window, ok := ParseMetricWindow(key); ok {
			windows = append(windows, window)
		}
	}
	oldest, err := s.PeekNext(ctx, missedPrefix+"*.*", 0)
	if err == nil && state.Time.Sub(oldest.Time) > missedLifetime {
		err = s.Remove(ctx, oldest.Key, oldest.Revision)
	}
	return windows, err
}
