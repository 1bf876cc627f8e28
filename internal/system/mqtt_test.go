package system_test

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

// The first bytes of MQTT packets.
const mqttConnect, mqttPublish, mqttPublishQoS1, mqttPubAck, mqttPing = 0x10, 0x30, 0x32, 0x40, 0xc0

func mqttPacket(kind byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(binary.AppendUvarint([]byte{kind}, uint64(len(body))), body...)
}

func mqttString(text string) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...)
}

func mqttTopic(subject string) []byte { return mqttString(strings.ReplaceAll(subject, ".", "/")) }

func (p *pipeline) connectByMQTT(from *net.Dialer) net.Conn {
	const withPassword = 0xc2
	conn := p.stall(from, system.MQTT, mqttPacket(mqttConnect,
		mqttString("MQTT"), []byte{4, withPassword, 0, 0}, mqttString(rand.Text()), mqttString(report.DeviceUser), mqttString(p.deviceToken())))
	testbed.Must(io.ReadFull(conn, make([]byte, 4)))
	return conn
}

// publishByMQTT returns once the server has read every copy of a report.
func (p *pipeline) publishByMQTT(from *net.Dialer, sealed []byte, copies int) {
	conn, message := p.connectByMQTT(from), mqttPacket(mqttPublish, mqttTopic(p.subject()), sealed)
	testbed.Must(conn.Write(append(bytes.Repeat(message, copies), mqttPacket(mqttPing)...)))
	testbed.Must(io.ReadFull(conn, make([]byte, 2)))
}

// publishWithQoS1 returns once the server has acknowledged every message.
func (p *pipeline) publishWithQoS1(subject string, messages ...[]byte) {
	conn, answer := p.connectByMQTT(new(net.Dialer)), make([]byte, 4)
	defer conn.Close()
	for _, message := range messages {
		testbed.Must(conn.Write(mqttPacket(mqttPublishQoS1, mqttTopic(subject), []byte{0, 1}, message)))
		testbed.Must(io.ReadFull(conn, answer))
		if answer[0] != mqttPubAck {
			p.t.Fatalf("the server answered %x", answer)
		}
	}
}

func (p *pipeline) awaitNoStoredMQTTReports() {
	mqtt := p.operator(p.Home.EdgeURL(), bus.MQTTUser, system.EdgeRelayToken)
	stream := testbed.Must(mqtt.JetStream.Stream(p.ctx, "$MQTT_msgs"))
	testbed.Eventually(p.t, "NATS keeps no MQTT report", func() bool { return testbed.Must(stream.Info(p.ctx)).State.Msgs == 0 })
}

// withoutAnIntake stops the edge, lets MQTT devices publish to one that can take no report, and stops that too.
func (a *apart) withoutAnIntake(publish func()) {
	testbed.Check(a.t, a.System.Stop())
	// A new edge without a relay or a core has no manifest, so its intake can store nothing.
	testbed.Check(a.t, os.RemoveAll(filepath.Join(a.home.DataDir(), "edge")))
	a.home.Settings.MQTTListen = system.AnyPort
	a.System = a.start(system.Roles{Edge: true})
	publish()
	testbed.Check(a.t, a.System.Stop())
}

func TestAcknowledgedMQTTReportsCountThoughTheirWindowIsClosedBeforeAnIntakeRuns(t *testing.T) {
	a := startApart(t)
	reports, sent := a.seal(100)
	a.withoutAnIntake(func() { a.publishWithQoS1(a.subject(), reports...) })
	testbed.Must(a.Authority.Close(a.ctx, a.version.Name, a.version.Start(a.window)))

	a.startEdge()
	if a.finishExactly(sent).Incomplete {
		t.Error("the result is marked incomplete")
	}
	a.awaitNoStoredMQTTReports()
}

func TestAnMQTTReportThatNoIntakeTookByItsDeadlineMarksTheResult(t *testing.T) {
	a := startApart(t)
	inTime, late := a.window-1, a.window-2
	var version *config.Version
	a.withoutAnIntake(func() {
		// If the machine is too slow for a deadline, the next attempt has a later one. Only the last version is published.
		for margin := time.Second; version == nil || time.Now().After(version.Deadline(inTime)); margin *= 2 {
			metric := activity
			metric.Late = time.Since(a.version.End(inTime)).Truncate(time.Second) + margin
			version = compile(t, metric)
			for _, window := range []config.Window{inTime, late} {
				reports, _ := a.sealAs(version, window, a.Key, 1)
				a.publishWithQoS1(report.Route{Version: version.Fingerprint, Window: window, Key: a.Key.ID}.Subject(), reports...)
			}
		}
	})
	testbed.Must(a.Authority.Publish(a.ctx, []*config.Version{version}))
	testbed.Eventually(t, "the deadline has passed", func() bool { return time.Now().After(version.Deadline(inTime)) })

	a.startEdge()
	for window, want := range map[config.Window]bool{inTime: true, late: false} {
		if final := testbed.Must(a.Finish(a.ctx, version, window)); final.Incomplete != want {
			t.Errorf("incomplete is %v for the window %d before this one", final.Incomplete, a.window-window)
		}
	}
}

func TestJunkByMQTTIsNotKept(t *testing.T) {
	t.Parallel()
	p := startEveryWay(t, activity, config.Settings{})
	reports, sent := p.seal(100)
	unlisted := slices.Clone(reports[0])
	unlisted[5]++
	for _, subject := range []string{p.subject(), "reports.*.*.*", "reports.a.b.c", report.ManifestSubject} {
		p.publishWithQoS1(subject, nil, unlisted, make([]byte, 200<<10))
	}
	p.publishWithQoS1(p.subject(), reports...)
	p.awaitNoStoredMQTTReports()
	p.finishExactly(sent)
}
