package rig

import (
	"context"
	"io"
	"net"
	"sync/atomic"

	"github.com/hushgram/hushgram/internal/testbed"
)

// Proxy passes TCP connections on to its servers in turn, and can cut them.
type Proxy struct {
	servers []string
	next    atomic.Uint64
	toCut   atomic.Int64
	cuts    atomic.Int64
}

// CutReplies ends a connection in the middle of each of the next few replies, after the
// server has done what it was asked.
func (p *Proxy) CutReplies(replies int) { p.toCut.Store(int64(replies)) }

// Cuts counts the replies that were cut.
func (p *Proxy) Cuts() int64 { return p.cuts.Load() }

// front returns the address that clients use for a server.
func (r *Rig) front(server string) (string, error) {
	if !r.options.Proxied {
		return server, nil
	}
	return r.proxy(server)
}

func (r *Rig) proxy(servers ...string) (string, error) {
	socket, err := net.Listen("tcp", local(testbed.FreePort()))
	if err != nil {
		return "", err
	}
	proxy := &Proxy{servers: servers}
	open, shut := context.WithCancel(context.Background())
	context.AfterFunc(open, func() { socket.Close() })
	r.onClose(shut)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.proxies = append(r.proxies, proxy)
	go func() {
		for {
			client, err := socket.Accept()
			if err != nil {
				return
			}
			go proxy.pass(open, client)
		}
	}()
	return socket.Addr().String(), nil
}

func (p *Proxy) pass(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := p.dial()
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	go func() {
		// However either direction ends, closing the server's side ends the other.
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(cutter{client: client, proxy: p}, server)
}

func (p *Proxy) dial() (server net.Conn, err error) {
	for range p.servers {
		server, err = net.Dial("tcp", p.servers[p.next.Add(1)%uint64(len(p.servers))])
		if err == nil {
			break
		}
	}
	return server, err
}

type cutter struct {
	client net.Conn
	proxy  *Proxy
}

func (c cutter) Write(reply []byte) (int, error) {
	if c.proxy.toCut.Load() <= 0 || c.proxy.toCut.Add(-1) < 0 {
		return c.client.Write(reply)
	}
	c.proxy.cuts.Add(1)
	written, _ := c.client.Write(reply[:len(reply)/2])
	return written, io.ErrShortWrite
}
