// Package pass is the protocol of passes: Privacy Pass tokens of type 2 (RFC 9578), which limit how
// often one account counts. docs/passes.md gives the design.
//
// A device makes a [Request], has the issuer sign it, and appends the [Pass] to a report. An intake
// checks it with [Key.Verify].
package pass

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/cloudflare/circl/blindsign/blindrsa"
)

// What a device and the issuer agree on over HTTP. A day follows each path.
const (
	PassesPath        = "/v1/passes/"
	KeysPath          = "/v1/keys/"
	RequestMediaType  = "application/private-token-request"
	ResponseMediaType = "application/private-token-response"
)

// Refusal is the JSON body of the issuer's answer when it does not sign.
type Refusal struct {
	Reason      string `json:"reason"`
	Description string `json:"description"`
}

// ReasonSpent says that the account has had all its passes for the day. It is the only final refusal.
const ReasonSpent = "pass_spent"

const (
	tokenType = "\x00\x02"
	nonceSize = 32
	// The signed part of a pass: its type, nonce, challenge digest and key id.
	inputSize = len(tokenType) + nonceSize + 2*sha256.Size

	// SignatureSize is the length of a signature, blinded or not.
	SignatureSize = KeyBits / 8
	// RequestSize is the length of a TokenRequest.
	RequestSize = len(tokenType) + 1 + SignatureSize
	// Size is the length of a pass.
	Size = inputSize + SignatureSize
)

// Day numbers a UTC day from 1970.
type Day uint32

const secondsPerDay = 24 * 60 * 60

// DayOf returns the day that holds t.
func DayOf(t time.Time) Day { return Day(max(t.Unix(), 0) / secondsPerDay) }

// Start is the day's first instant.
func (d Day) Start() time.Time { return time.Unix(int64(d)*secondsPerDay, 0).UTC() }

// String gives the day's number, as it stands in a path.
func (d Day) String() string { return strconv.FormatUint(uint64(d), 10) }

// Challenge is the digest of a TokenChallenge (RFC 9577). It is signed, and says where a pass is good.
type Challenge [sha256.Size]byte

// ForEdge is the challenge of a pass that admits one report in each metric window of its day.
func ForEdge() Challenge { return edgeChallenge }

var edgeChallenge = newChallenge("hushgram", nil, "edge")

// ForGateway is the challenge of a pass that admits only this report.
func ForGateway(sealed []byte) Challenge {
	context := sha256.Sum256(sealed)
	return newChallenge("hushgram", context[:], "gateway")
}

// newChallenge takes names of less than 256 bytes.
func newChallenge(issuer string, context []byte, origin string) Challenge {
	return sha256.Sum256(slices.Concat([]byte(tokenType),
		[]byte{0, byte(len(issuer))}, []byte(issuer),
		[]byte{byte(len(context))}, context,
		[]byte{0, byte(len(origin))}, []byte(origin)))
}

// Pass is a Token of RFC 9578.
type Pass [Size]byte

// Nonce is the random part that tells one pass from another. The issuer never sees it.
func (p *Pass) Nonce() []byte { return p[len(tokenType) : len(tokenType)+nonceSize] }

// Challenge is what the pass says that it is for.
func (p *Pass) Challenge() Challenge { return Challenge(p[len(tokenType)+nonceSize:]) }

// Names reports whether the pass says that it is signed by this key. It does not check the signature.
func (p *Pass) Names(k *Key) bool { return bytes.Equal(p[inputSize-len(k.id):inputSize], k.id[:]) }

// Verify reports whether this key signed the pass. The caller checks its challenge.
func (k *Key) Verify(p *Pass) bool {
	if string(p[:len(tokenType)]) != tokenType || !p.Names(k) {
		return false
	}
	digest := sha512.Sum384(p[:inputSize])
	return rsa.VerifyPSS(k.public, crypto.SHA384, digest[:], p[inputSize:], &rsa.PSSOptions{SaltLength: sha512.Size384}) == nil
}

// Request is a pass that waits for its signature.
type Request struct {
	// Body is the TokenRequest for the issuer.
	Body []byte

	input  []byte
	client blindrsa.Client
	state  blindrsa.State
}

// NewRequest blinds a new pass. The same random bytes give the same request, which is how a device
// repeats one after a restart.
func NewRequest(key *Key, challenge Challenge, random io.Reader) (*Request, error) {
	nonce := make([]byte, nonceSize)
	if _, err := io.ReadFull(random, nonce); err != nil {
		return nil, err
	}
	client, err := blindrsa.NewClient(blindrsa.SHA384PSSDeterministic, key.public)
	if err != nil {
		return nil, err
	}
	input := slices.Concat([]byte(tokenType), nonce, challenge[:], key.id[:])
	blinded, state, err := client.Blind(random, input)
	if err != nil {
		return nil, fmt.Errorf("blind a pass: %w", err)
	}
	return &Request{Body: append(key.requestPrefix(), blinded...), input: input, client: client, state: state}, nil
}

func (k *Key) requestPrefix() []byte { return append([]byte(tokenType), k.id[len(k.id)-1]) }

// Finish unblinds the issuer's answer. It fails unless the request's own key made the signature.
func (r *Request) Finish(response []byte) (*Pass, error) {
	signature, err := r.client.Finalize(r.state, response)
	if err != nil {
		return nil, fmt.Errorf("the issuer did not sign with the manifest's key; check the issuer's URL: %w", err)
	}
	return (*Pass)(slices.Concat(r.input, signature)), nil
}

// ErrRequest says that a TokenRequest is malformed, or made for another key.
var ErrRequest = errors.New("the request is not a TokenRequest of type 2 for this day's key")

// Sign answers a TokenRequest.
func (k *PrivateKey) Sign(request []byte) ([]byte, error) {
	blinded, ok := bytes.CutPrefix(request, k.requestPrefix())
	if !ok {
		return nil, ErrRequest
	}
	signature, err := blindrsa.NewSigner(k.private).BlindSign(blinded)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRequest, err)
	}
	return signature, nil
}
