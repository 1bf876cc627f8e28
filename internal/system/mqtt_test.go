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

func TestAcknowledgedMQTTReportsWaitForAnIntakeThatCanTakeThem(t *testing.T) {
	a := startApart(t)
	testbed.Check(t, a.System.Stop())
	// A new edge without a relay or a core has no manifest, so its intake can store nothing.
	testbed.Check(t, os.RemoveAll(filepath.Join(a.home.DataDir(), "edge")))
	a.home.Settings.MQTTListen = system.AnyPort
	a.System = a.start(system.Roles{Edge: true})
	reports, sent := a.seal(100)
	a.publishWithQoS1(a.subject(), reports...)
	testbed.Check(t, a.System.Stop())

	a.startEdge()
	a.awaitNoStoredMQTTReports()
	a.finishExactly(sent)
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
