package gate

import (
	"crypto/rand"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestABackloggedGateRefusesOnlyTheHeaviestSender(t *testing.T) {
	// The hashing key's timer must not start on the test's frozen clock.
	fair.SenderAt("192.0.2.1")
	synctest.Test(t, func(t *testing.T) {
		g := testbed.Must(New(string(testbed.Must(NewSeed())), "token"))
		server, user := testbed.Must(nkeys.CreateServer()), testbed.Must(testbed.Must(nkeys.CreateUser()).PublicKey())
		admitted := func(host string, waiting, tries int) (count int) {
			request := jwt.NewAuthorizationRequestClaims(user)
			request.UserNkey, request.ClientInformation.Host = user, host
			request.ConnectOptions = jwt.ConnectOptions{Username: report.DeviceUser, Password: "token", Name: rand.Text()}
			callout := testbed.Must(request.Encode(server))
			for range tries {
				if _, err := g.answer(callout, waiting, func(string, fair.Sender) { count++ }); !errors.Is(err, errBarred) {
					testbed.Check(t, err)
				}
			}
			return count
		}
		flooder, other := admitted("192.0.2.1", backlogCallouts+1, backlogPerSecond), admitted("192.0.2.2", backlogCallouts+1, 5)
		if later := admitted("192.0.2.1", 0, 5); flooder == backlogPerSecond || other != 5 || later != 5 {
			t.Errorf("admitted %d of the flooder's, %d of another's, and %d of the flooder's without a backlog", flooder, other, later)
		}
		g.Bars = func(sender fair.Sender) bool { return sender == fair.SenderAt("192.0.2.1") }
		if admitted("192.0.2.1", 0, 1) != 0 || admitted("192.0.2.2", 0, 1) != 1 {
			t.Error("the gate does not refuse just the barred sender")
		}
	})
}
