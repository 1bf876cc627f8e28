package gate

import (
	"crypto/ed25519"

	"github.com/nats-io/nkeys"
)

// cachedKeyPair derives its keys once. nkeys derives them from the seed for every call, which
// triples the cost of the two signatures that admit a device.
type cachedKeyPair struct {
	nkeys.KeyPair
	public  string
	private ed25519.PrivateKey
}

func newKeyPair(seed []byte) (nkeys.KeyPair, error) {
	pair, err := nkeys.FromSeed(seed)
	if err != nil {
		return nil, err
	}
	public, err := pair.PublicKey()
	if err != nil {
		return nil, err
	}
	_, raw, err := nkeys.DecodeSeed(seed)
	if err != nil {
		return nil, err
	}
	return cachedKeyPair{KeyPair: pair, public: public, private: ed25519.NewKeyFromSeed(raw)}, nil
}

func (k cachedKeyPair) PublicKey() (string, error) { return k.public, nil }

func (k cachedKeyPair) Sign(input []byte) ([]byte, error) { return ed25519.Sign(k.private, input), nil }
