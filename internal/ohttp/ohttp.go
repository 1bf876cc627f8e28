// Package ohttp is Oblivious HTTP (RFC 9458) with Binary HTTP (RFC 9292), as much as a client
// and a gateway need.
//
// A client begins with [ParseKeys] and [Key.Seal], and a gateway with [MarshalKeys] and [Open].
// Each gets an [Exchange] for the response. What they seal is a [Request] or a [Response].
package ohttp

import (
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cloudflare/circl/hpke"

	"github.com/hushgram/hushgram/internal/keystore"
)

// The media types of RFC 9458.
const (
	KeysMediaType     = "application/ohttp-keys"
	RequestMediaType  = "message/ohttp-req"
	ResponseMediaType = "message/ohttp-res"
)

const (
	requestLabel  = "message/bhttp request\x00"
	responseLabel = "message/bhttp response"
	// The key's id, then the ids of KEM, KDF and AEAD.
	headerSize = 7
)

var (
	// ErrKey says that a request was sealed to a key or a suite that the gateway lacks.
	ErrKey = errors.New("the gateway does not have that key; bundle its current key configuration")
	// ErrSeal says that a message is cut short or was altered.
	ErrSeal = errors.New("the encapsulated message does not open")
)

// Exchange holds the secrets of one request, from which both sides derive the response's key.
type Exchange struct {
	aead   hpke.AEAD
	enc    []byte
	secret []byte
}

func newExchange(context hpke.Context, enc []byte) Exchange {
	_, _, aead := context.Suite().Params()
	return Exchange{aead: aead, enc: enc, secret: context.Export([]byte(responseLabel), max(aead.KeySize(), aead.NonceSize()))}
}

// Seal encapsulates a request under a fresh HPKE context.
func (k Key) Seal(request []byte) ([]byte, Exchange, error) {
	header := []byte{k.id}
	for _, id := range []uint16{uint16(k.kem), uint16(kdf), uint16(k.aead)} {
		header = binary.BigEndian.AppendUint16(header, id)
	}
	sender, err := hpke.NewSuite(k.kem, kdf, k.aead).NewSender(k.public, append([]byte(requestLabel), header...))
	if err != nil {
		return nil, Exchange{}, err
	}
	enc, sealer, err := sender.Setup(rand.Reader)
	if err != nil {
		return nil, Exchange{}, fmt.Errorf("the gateway's key is unusable: %w", err)
	}
	ciphertext, err := sealer.Seal(request, nil)
	return slices.Concat(header, enc, ciphertext), newExchange(sealer, enc), err
}

// Open removes a request's encapsulation. Its error is [ErrKey] or [ErrSeal].
func Open(keys []*keystore.PrivateKey, sealed []byte) ([]byte, Exchange, error) {
	if len(sealed) < headerSize {
		return nil, Exchange{}, ErrSeal
	}
	id := func(at int) uint16 { return binary.BigEndian.Uint16(sealed[at:]) }
	kem, aead := hpke.KEM(id(1)), hpke.AEAD(id(5))
	i := slices.IndexFunc(keys, func(key *keystore.PrivateKey) bool {
		return key.Public().ID == sealed[0] && hpke.KEM(key.Public().KEM) == kem
	})
	if i < 0 || hpke.KDF(id(3)) != kdf || !slices.Contains(aeads, aead) {
		return nil, Exchange{}, ErrKey
	}
	encEnd := headerSize + kem.Scheme().CiphertextSize()
	receiver, err := hpke.NewSuite(kem, kdf, aead).NewReceiver(keys[i].Secret(), append([]byte(requestLabel), sealed[:headerSize]...))
	if err != nil || len(sealed) < encEnd {
		return nil, Exchange{}, ErrSeal
	}
	enc := sealed[headerSize:encEnd]
	opener, err := receiver.Setup(enc)
	if err != nil {
		return nil, Exchange{}, ErrSeal
	}
	request, err := opener.Open(sealed[encEnd:], nil)
	if err != nil {
		return nil, Exchange{}, ErrSeal
	}
	return request, newExchange(opener, enc), nil
}

// Seal encapsulates the response.
func (e Exchange) Seal(response []byte) ([]byte, error) {
	salt := make([]byte, len(e.secret))
	rand.Read(salt)
	aead, nonce, err := e.cipher(salt)
	if err != nil {
		return nil, err
	}
	return aead.Seal(salt, nonce, response, nil), nil
}

// Open removes the response's encapsulation.
func (e Exchange) Open(sealed []byte) ([]byte, error) {
	if len(sealed) < len(e.secret) {
		return nil, ErrSeal
	}
	aead, nonce, err := e.cipher(sealed[:len(e.secret)])
	if err != nil {
		return nil, err
	}
	response, err := aead.Open(nil, nonce, sealed[len(e.secret):], nil)
	if err != nil {
		return nil, ErrSeal
	}
	return response, nil
}

// cipher is the key schedule of RFC 9458, section 4.4.
func (e Exchange) cipher(responseNonce []byte) (_ cipher.AEAD, nonce []byte, _ error) {
	prk := kdf.Extract(e.secret, slices.Concat(e.enc, responseNonce))
	aead, err := e.aead.New(kdf.Expand(prk, []byte("key"), e.aead.KeySize()))
	return aead, kdf.Expand(prk, []byte("nonce"), e.aead.NonceSize()), err
}
