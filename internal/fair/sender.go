// Package fair divides the edge's limits among senders. Well below a limit nobody is refused,
// however much one address sends. Near it, the heaviest senders are refused first.
//
// A [Sender] stands for an address. [Rate] shares what renews itself, [Pool] what is held and given
// back, and [Queue] the time of one goroutine. [Guard] applies pools to an HTTP listener.
package fair

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"sync/atomic"
	"time"
)

// Sender is an address, hashed under a key that exists only in this process's memory and is replaced
// every hour. It must not be stored or logged. All whose address is unknown share the zero value.
type Sender uint64

const (
	keyLifetime = time.Hour
	// One site can use every address of a /48.
	ipv6PrefixBits = 48
)

var key atomic.Pointer[[32]byte]

func currentKey() *[32]byte {
	for {
		if current := key.Load(); current != nil {
			return current
		}
		fresh := new([32]byte)
		rand.Read(fresh[:])
		if key.CompareAndSwap(nil, fresh) {
			time.AfterFunc(keyLifetime, func() { key.Store(nil) })
		}
	}
}

// SenderAt takes an IP address, with or without a port. Anything else gives zero.
func SenderAt(address string) Sender {
	withPort, err := netip.ParseAddrPort(address)
	ip := withPort.Addr()
	if err != nil {
		ip, err = netip.ParseAddr(address)
	}
	if err != nil {
		return 0
	}
	ip = ip.Unmap()
	if ip.Is6() {
		ip = netip.PrefixFrom(ip, ipv6PrefixBits).Masked().Addr()
	}
	var input [48]byte
	*(*[32]byte)(input[:]), *(*[16]byte)(input[32:]) = *currentKey(), ip.As16()
	sum := sha256.Sum256(input[:])
	return Sender(binary.BigEndian.Uint64(sum[:]))
}

type senderKey struct{}

// SenderOf returns the sender of a request that has passed a [Guard], given its context.
func SenderOf(ctx context.Context) Sender {
	sender, _ := ctx.Value(senderKey{}).(Sender)
	return sender
}
