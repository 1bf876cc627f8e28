package bus_test

import (
	"bufio"
	"io"
	"net"
	"regexp"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

var ackSubject = regexp.MustCompile(`\$JS\.ACK\.(\S+)`)

// otherAcks is a server whose ack subjects reach the client in another form.
type otherAcks struct {
	nats.InProcessConnProvider
	form string
}

func (s otherAcks) InProcessConn() (net.Conn, error) {
	server, err := s.InProcessConnProvider.InProcessConn()
	if err != nil {
		return nil, err
	}
	client, proxy := net.Pipe()
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, proxy)
	}()
	go func() {
		defer proxy.Close()
		for lines := bufio.NewScanner(server); lines.Scan(); {
			if _, err := io.WriteString(proxy, ackSubject.ReplaceAllString(lines.Text(), s.form)+"\r\n"); err != nil {
				return
			}
		}
	}()
	return client, nil
}

// NATS reserves the right to append tokens to an ack subject.
func TestAScanReadsEachFormOfAnAckSubject(t *testing.T) {
	embedded := startServer(t)
	for _, form := range []string{"$$JS.ACK.${1}", "$$JS.ACK._.hash.${1}", "$$JS.ACK._.hash.${1}.random", "$$JS.ACK._.hash.${1}.1.2.3"} {
		conn := testbed.Must(bus.Connect(bus.Endpoint{InProcess: otherAcks{embedded, form}, Log: zerolog.Nop()}))
		t.Cleanup(conn.Close)
		testbed.Check(t, conn.SetUpEdge(t.Context(), bus.Sizing{}))
		testbed.Check(t, conn.Store(t.Context(), []*nats.Msg{{Subject: "intake.reports.a.b.c"}, {Subject: "intake.reports.a.b.c"}}))
		var sequences []uint64
		err := conn.Stream(bus.ReportsStream).Scan(t.Context(), bus.Range{Through: 2}, func(message bus.Message) bool {
			sequences = append(sequences, message.Sequence)
			return true
		})
		if err != nil || !slices.Equal(sequences, []uint64{1, 2}) {
			t.Errorf("with %s, the scan saw %v (%v)", form, sequences, err)
		}
	}
}
