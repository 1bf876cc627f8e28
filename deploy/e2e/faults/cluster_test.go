package faults

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestClustersWithTLSKeepPermissionsAndOutliveTheirLeaders(t *testing.T) {
	tr := newTrial(t, 4000, rig.Options{Relays: 2, Aggregators: 2, Clustered: true, TLS: true})
	for url := range strings.SplitSeq(tr.Edge.URL(), ",") {
		checkDevicePermissions(tr, url)
	}
	tr.sendDuring(tr.midway(forwarding, func() {
		// Neither comes back, so the other two of each side must hold everything.
		for stream, side := range map[string]*rig.NATS{bus.ReportsStream: tr.Edge, bus.BatchesStream: tr.Core} {
			leader, err := awaitLeader(tr, side, stream)
			testbed.Check(t, err)
			leader.Kill()
		}
	}), func() {})
	tr.finish()
}

func awaitLeader(tr *trial, side *rig.NATS, stream string) (leader *rig.Process, err error) {
	err = rig.Until(tr.ctx, stream+" has a leader", func() (err error) {
		leader, err = side.Leader(tr.ctx, stream)
		return err
	})
	return leader, err
}

func checkDevicePermissions(tr *trial, url string) {
	t := tr.t
	t.Helper()
	device, err := tr.Home.Device()
	testbed.Check(t, err)
	name := rand.Text()
	connect := func(token string) (*nats.Conn, error) {
		return nats.Connect(url, nats.Name(name), nats.CustomInboxPrefix(report.InboxPrefix(name)), nats.Secure(device.TLS),
			nats.UserInfo(report.DeviceUser, token), nats.Timeout(patience), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	}
	if _, err := connect("hgWrong"); !errors.Is(err, nats.ErrAuthorization) {
		t.Fatalf("%s answered a wrong token with %v", url, err)
	}
	var conn *nats.Conn
	tr.until(url+" admits a device", func() (err error) {
		conn, err = connect(device.Token)
		return err
	})
	defer conn.Close()
	if others := conn.DiscoveredServers(); len(others) > 0 {
		t.Errorf("%s told a device of %v", url, others)
	}

	requireRefusal := func(subject string, err error) {
		t.Helper()
		testbed.Check(t, errors.Join(err, conn.Flush()))
		if last := conn.LastError(); !errors.Is(last, nats.ErrPermissionViolation) || !strings.Contains(last.Error(), `"`+subject+`"`) {
			t.Errorf("%s let a device use %s; its last error is %v", url, subject, last)
		}
	}
	for _, subject := range []string{report.Subjects, ">", report.InboxPrefix(rand.Text()) + ".>", report.ManifestSubject, "$SYS.REQ.USER.AUTH"} {
		_, err := conn.SubscribeSync(subject)
		requireRefusal(subject, err)
	}
	for _, subject := range []string{"$JS.API.STREAM.PURGE.REPORTS", "$JS.API.STREAM.MSG.GET.REPORTS", "claims.pool"} {
		requireRefusal(subject, conn.Publish(subject, nil))
	}

	// A reply subject must not carry the server's answer into the relays' stream.
	testbed.Check(t, conn.PublishRequest(report.ManifestSubject, "claims.planted", nil))
	tr.until(url+" gives a device the manifest", func() error {
		_, err := conn.Request(report.ManifestSubject, nil, bus.RequestTimeout)
		return err
	})
	claims := tr.edgeAsRelay(tr.Edge.URL()).Documents(bus.ClaimsStream)
	var planted []string
	tr.until("the claims are listed", func() (err error) {
		planted, _, err = claims.Keys(tr.ctx, "planted")
		return err
	})
	if len(planted) > 0 {
		t.Error("a device's reply subject left a claim")
	}
}
