package relay

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestWindowsWaitForMQTTReportsThatCameInTime(t *testing.T) {
	ctx, conn := t.Context(), startNATS(t)
	r := New(Options{Edge: conn, Core: conn, MQTT: bus.MQTT{Conn: conn}, Registry: prometheus.NewRegistry()})
	version := testbed.Must(config.Compile(config.Metric{Name: "m", Values: []string{"a", "b"}, Epsilon: 2}))
	window, key := version.WindowAt(time.Now()), testbed.Must(keystore.GenerateKey(1, config.X25519)).Public()
	until := version.Deadline(window + 5)
	manifest := &config.Manifest{
		Versions: []config.ListedVersion{{Version: version, Until: until}},
		Keys:     []config.ListedKey{{PublicKey: key, Until: until}},
	}
	wantLimit := func(when string, want time.Time) {
		t.Helper()
		if got, err := r.limitByMQTT(ctx, manifest, until); err != nil || !got.Equal(want) {
			t.Errorf("%s, the watermark may reach %v (%v); want %v", when, got, err, want)
		}
	}
	publish := func(window config.Window, key uint8) {
		testbed.Must(conn.JetStream.Publish(ctx, "$MQTT.msgs."+report.Route{Version: version.Fingerprint, Window: window, Key: key}.Subject(), nil))
	}

	wantLimit("without MQTT", until)
	testbed.Check(t, r.mqtt.SetUp(ctx))
	publish(window-100, key.ID)
	wantLimit("with a late report", until)
	publish(window-1, key.ID+1)
	wantLimit("with an unlisted key", until)
	publish(window+1, key.ID)
	publish(window, key.ID)
	wantLimit("with reports in time", version.Deadline(window))
	r.lastWatermark.Time = version.Deadline(window)
	wantLimit("at the next poll", version.Deadline(window))

	closing := bus.MetricWindowOf(version, window)
	if _, err := r.cutoffRecord(ctx, manifest, closing); !errors.Is(err, errDelayed) {
		t.Errorf("closing the window gave %v", err)
	}
	testbed.Must(r.cutoffRecord(ctx, manifest, bus.MetricWindowOf(version, window-1)))
	r.maxCloseDelay = 0
	testbed.Must(r.cutoffRecord(ctx, manifest, closing))
	if missed := testbed.Must(r.claims.Missed(ctx)); !slices.Equal(missed, []bus.MetricWindow{closing}) {
		t.Errorf("after the wait, the missed windows are %v", missed)
	}
}
