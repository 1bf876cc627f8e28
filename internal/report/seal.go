package report

import (
	"crypto/rand"
	"fmt"
	"io"
	"slices"

	"github.com/hushgram/hushgram/internal/keystore"
)

// label takes the place of "message/bhttp request" in RFC 9458's encapsulation.
const label = "application/vnd.hushgram.report"

func (s *Shape) info() []byte {
	return slices.Concat([]byte(label+"\x00"), s.header[clearSize:])
}

// Seal encrypts a randomized payload to the shape's key. A retry must resend the same
// bytes: sealing again makes a second report.
func (s *Shape) Seal(payload []byte) ([]byte, error) {
	if s.layers != nil {
		return nil, fmt.Errorf("metric %s is a crowd; seal its reports with NewLayers", s.Metric.Name)
	}
	return s.seal(rand.Reader, payload)
}

func (s *Shape) seal(random io.Reader, payload []byte) ([]byte, error) {
	if want := s.Size - HeaderSize - s.encSize - tagSize; len(payload) != want {
		return nil, fmt.Errorf("metric %s takes a payload of %d bytes, not %d", s.Metric.Name, want, len(payload))
	}
	sender, err := s.suite.NewSender(s.key.Key, s.info())
	if err != nil {
		return nil, fmt.Errorf("seal a report: %w", err)
	}
	enc, sealer, err := sender.Setup(random)
	if err != nil {
		return nil, fmt.Errorf("seal a report: %w", err)
	}
	ciphertext, err := sealer.Seal(payload, s.header[:clearSize])
	if err != nil {
		return nil, fmt.Errorf("seal a report: %w", err)
	}
	return slices.Concat(s.header, enc, ciphertext), nil
}

// Open returns the randomized payload of a report of this shape. Its error is a [Reason].
func (s *Shape) Open(key *keystore.PrivateKey, sealed []byte) ([]byte, error) {
	if len(sealed) != s.Size {
		return nil, Malformed
	}
	receiver, err := s.suite.NewReceiver(key.Secret(), s.info())
	if err != nil {
		return nil, Undecryptable
	}
	opener, err := receiver.Setup(s.enc(sealed))
	if err != nil {
		return nil, Undecryptable
	}
	payload, err := opener.Open(sealed[HeaderSize+s.encSize:], s.header[:clearSize])
	if err != nil {
		return nil, Undecryptable
	}
	return payload, nil
}
