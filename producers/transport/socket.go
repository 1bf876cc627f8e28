package transport

import (
	"context"
	"net"
	"sync"
)

func (e endpoint) dialSocket(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := (&net.Dialer{Timeout: answerTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return socket, err
	}
	e.progress()
	return &watchedSocket{socket, e.progress}, nil
}

// watchedSocket calls progress after each read. Use it by pointer, because the NATS client compares connections with ==.
type watchedSocket struct {
	net.Conn
	progress func()
}

func (s *watchedSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.progress()
	}
	return n, err
}

// clientFirst is a socket whose reads wait for the first write. Without it, net/http would print
// the greeting of a NATS server in the app's log when an http:// URL names the NATS port by mistake.
type clientFirst struct {
	net.Conn
	written chan struct{}
	release func()
}

func (e endpoint) dialClientFirst(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := e.dialSocket(ctx, network, address)
	if err != nil {
		return nil, err
	}
	written := make(chan struct{})
	return &clientFirst{socket, written, sync.OnceFunc(func() { close(written) })}, nil
}

func (c *clientFirst) Read(p []byte) (int, error) {
	<-c.written
	return c.Conn.Read(p)
}

func (c *clientFirst) Write(p []byte) (int, error) {
	c.release()
	return c.Conn.Write(p)
}

func (c *clientFirst) Close() error {
	defer c.release()
	return c.Conn.Close()
}
