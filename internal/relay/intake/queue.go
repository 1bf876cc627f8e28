package intake

import (
	"sync"

	"github.com/hushgram/hushgram/internal/fair"
)

const (
	maxAdmittedBytes = 32 << 20
	maxUnlistedBytes = 8 << 20
	// reportOverhead is about what a waiting report costs beyond its bytes.
	reportOverhead = 256
)

// queue holds submissions up to a size, until one goroutine takes them all. As it fills, it refuses the heaviest senders first.
type queue struct {
	limit int
	// filled has a value when a submission has come to an empty queue.
	filled chan struct{}

	mu       sync.Mutex
	waiting  []pending
	bytes    int
	bySender map[fair.Sender]int
	closed   bool
}

func newQueue(limit int) *queue {
	return &queue{limit: limit, filled: make(chan struct{}, 1), bySender: map[fair.Sender]int{}}
}

// size is about the memory that a submission takes while it waits.
func (s Submission) size() int {
	size := len(s.Subject)
	for _, sealed := range s.Reports {
		size += len(sealed) + reportOverhead
	}
	return size
}

// add returns a refusal if the queue has no room for the sender, or is closed.
func (q *queue) add(p pending) *Refusal {
	size := p.size()
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return NotReady
	case !fair.HasRoom(q.bySender[p.Sender], q.limit-q.bytes-size):
		return Busy
	case len(q.waiting) == 0:
		select {
		case q.filled <- struct{}{}:
		default:
		}
	}
	q.waiting, q.bytes = append(q.waiting, p), q.bytes+size
	q.bySender[p.Sender] += size
	return nil
}

func (q *queue) size() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes
}

// take empties the queue, which goes on in the memory of a slice that the caller has finished with.
func (q *queue) take(spare []pending) []pending {
	clear(spare)
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.waiting
	q.waiting, q.bytes = spare[:0], 0
	clear(q.bySender)
	return taken
}

// close refuses further submissions, and returns those that wait.
func (q *queue) close() []pending {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	return q.take(nil)
}
