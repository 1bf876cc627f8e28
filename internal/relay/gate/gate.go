// Package gate answers an edge server's auth callout. All devices share one token, so the
// server's own user list could not keep them from hearing each other's acknowledgements.
package gate

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/report"
)

// User is the gate's name at the edge.
const User = "gate"

const (
	devicesAccount = "DEVICES"
	calloutSubject = "$SYS.REQ.USER.AUTH"
	// A name is what keeps an inbox private, so one that could be guessed gets none.
	shortestName = 16
	// The server waits only 5 s for an answer. Once this many callouts wait for one goroutine, the
	// heaviest senders are refused unsigned, which is several times quicker than admitting them.
	backlogCallouts, backlogPerSecond = 1024, 500
	// A refusal looks like a wrong token, so a barred sender first waits this long for the bar to be lifted.
	barredWait = 3 * time.Second
)

var errBarred = errors.New("the sender is barred")

// Gate admits devices.
type Gate struct {
	// Bars, if set, names senders that must be refused for now.
	Bars func(fair.Sender) bool

	issuer      nkeys.KeyPair
	deviceToken []byte
	backlogged  *fair.Rate
}

// NewSeed returns the secret of a new issuer.
func NewSeed() ([]byte, error) {
	issuer, err := nkeys.CreateAccount()
	if err != nil {
		return nil, err
	}
	return issuer.Seed()
}

// New returns a gate that signs with an issuer's seed.
func New(seed, deviceToken string) (*Gate, error) {
	issuer, err := newKeyPair([]byte(seed))
	if err != nil {
		return nil, fmt.Errorf("the gate's key is damaged: %w", err)
	}
	return &Gate{issuer: issuer, deviceToken: []byte(deviceToken), backlogged: fair.NewRate(backlogPerSecond)}, nil
}

// Issuer is the public key that the server must trust.
func (g *Gate) Issuer() (string, error) { return g.issuer.PublicKey() }

// Serve answers callouts on several goroutines until the connection closes. It keeps and logs
// nothing about a device. It calls announce with each inbox prefix before it grants it.
func (g *Gate) Serve(conn *nats.Conn, workers int, announce func(inboxPrefix string, sender fair.Sender)) error {
	for range workers {
		_, err := conn.QueueSubscribe(calloutSubject, User, func(callout *nats.Msg) {
			waiting, _, _ := callout.Sub.Pending() // A closed subscription has no backlog.
			answer, err := g.answer(string(callout.Data), waiting, announce)
			if !errors.Is(err, errBarred) {
				// The server takes an empty answer, or none, for a refusal.
				_ = callout.Respond([]byte(answer))
				return
			}
			time.AfterFunc(barredWait, func() {
				answer, _ := g.answer(string(callout.Data), waiting, announce)
				_ = callout.Respond([]byte(answer))
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *Gate) answer(callout string, waiting int, announce func(string, fair.Sender)) (string, error) {
	request, err := jwt.DecodeAuthorizationRequestClaims(callout)
	if err != nil {
		return "", err
	}
	sender := fair.SenderAt(request.ClientInformation.Host)
	if g.Bars != nil && g.Bars(sender) {
		return "", errBarred
	}
	if waiting > backlogCallouts && !g.backlogged.Allow(sender, 1) {
		return "", nil
	}
	response := jwt.NewAuthorizationResponseClaims(request.UserNkey)
	response.Audience = request.Server.ID
	offered := request.ConnectOptions
	if offered.Username != report.DeviceUser || subtle.ConstantTimeCompare([]byte(offered.Password), g.deviceToken) != 1 {
		response.Error = "wrong user or token"
		return response.Encode(g.issuer)
	}
	device := permit(request)
	if len(device.Sub.Allow) > 0 {
		announce(report.InboxPrefix(offered.Name), sender)
	}
	response.Jwt, err = device.Encode(g.issuer)
	if err != nil {
		return "", err
	}
	return response.Encode(g.issuer)
}

func permit(request *jwt.AuthorizationRequestClaims) *jwt.UserClaims {
	device := jwt.NewUserClaims(request.UserNkey)
	device.Name, device.Audience = report.DeviceUser, devicesAccount
	device.Pub.Allow.Add(report.Subjects, report.ManifestSubject)
	switch name := request.ConnectOptions.Name; {
	case request.ClientInformation.Type == "mqtt":
		device.Audience = "MQTT"
		device.Sub.Deny.Add(">")
	case len(name) < shortestName:
		device.Sub.Deny.Add(">")
	default:
		device.Sub.Allow.Add(report.InboxPrefix(name) + ".>")
	}
	return device
}
