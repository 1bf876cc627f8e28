// Package combine lets concurrent callers share one round trip to a server, or one sync of its disk.
package combine

import (
	"context"
	"sync"
	"time"
)

// Queue sends one group of requests at a time. Those that arrive meanwhile form the next group,
// so a lone request does not wait, and groups grow with the load.
type Queue[Request any] struct {
	// Send handles a group. It must end by a timeout of its own, since no one caller may cancel it.
	Send func(context.Context, []Request) error
	// Pause is the least time between two groups.
	Pause time.Duration

	mu      sync.Mutex
	next    *group[Request]
	sending bool
}

type group[Request any] struct {
	requests []Request
	done     chan struct{}
	err      error
}

// Do adds a request to the next group, and returns that group's error. If the context ends
// first, Do returns, and the request may still be sent.
func (q *Queue[Request]) Do(ctx context.Context, request Request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	q.mu.Lock()
	if q.next == nil {
		q.next = &group[Request]{done: make(chan struct{})}
	}
	if !q.sending {
		q.sending = true
		go q.sendGroups()
	}
	joined := q.next
	joined.requests = append(joined.requests, request)
	q.mu.Unlock()
	select {
	case <-joined.done:
		return joined.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sendGroups runs until no request waits.
func (q *Queue[Request]) sendGroups() {
	for taken := q.take(); taken != nil; taken = q.take() {
		taken.err = q.Send(context.Background(), taken.requests)
		close(taken.done)
		time.Sleep(q.Pause)
	}
}

func (q *Queue[Request]) take() *group[Request] {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.next
	q.next, q.sending = nil, taken != nil
	return taken
}
