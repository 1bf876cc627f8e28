package fair

import (
	"container/heap"
	"container/list"
	"sync"
)

// maxSmallClaim is enough for a request with a few reports.
const maxSmallClaim = 32 << 10

// Pool limits something that senders hold, such as connections or bytes. When it overflows, it evicts
// the longest idle claim of the sender that holds the most. Refusing the newcomer instead would let
// stalled claims lock out everyone behind the same address.
//
// A sender's small and large claims are queued apart, and the queue that holds more loses a claim. A few
// dozen large uploads can fill a pool within milliseconds, and would otherwise push out every
// small request that waits for the disk meanwhile. A Pool is safe for concurrent use.
type Pool struct {
	limit int

	mu       sync.Mutex
	total    int
	bySender map[Sender]*holder
	heaviest holderHeap
}

// holder is a sender with at least one claim.
type holder struct {
	sender       Sender
	small, large claimQueue
	heapIndex    int
}

func (h *holder) total() int { return h.small.total + h.large.total }

func (h *holder) queueFor(size int) *claimQueue {
	if size > maxSmallClaim {
		return &h.large
	}
	return &h.small
}

// claimQueue has the longest idle claim first.
type claimQueue struct {
	claims list.List
	total  int
}

// Claim is a part of a pool.
type Claim struct {
	pool  *Pool
	evict func()
	size  int
	// holder is nil once the claim has been released or evicted.
	holder *holder
	place  *list.Element
}

// NewPool returns an empty pool.
func NewPool(limit int) *Pool { return &Pool{limit: limit, bySender: map[Sender]*holder{}} }

// Claim takes a part of the pool. evict must make the caller give up what it holds. It is called at most once, perhaps
// before Claim returns and never after [Claim.Release] has. It must not block or use the pool.
func (p *Pool) Claim(sender Sender, size int, evict func()) *Claim {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := p.bySender[sender]
	if h == nil {
		h = &holder{sender: sender}
		p.bySender[sender] = h
		heap.Push(&p.heaviest, h)
	}
	c := &Claim{pool: p, evict: evict, holder: h}
	c.place = h.small.claims.PushBack(c)
	c.resize(size)
	p.evictOverflow()
	return c
}

// Grow adds to a claim's size, and marks it as active. It reports false if the claim has been evicted.
func (c *Claim) Grow(by int) bool {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if c.holder != nil {
		c.resize(by)
		c.pool.evictOverflow()
	}
	return c.holder != nil
}

// Release gives the claim back. It may be called more than once.
func (c *Claim) Release() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if c.holder != nil {
		c.remove()
	}
}

// resize also moves the claim to the back of the queue for its new size.
func (c *Claim) resize(by int) {
	from, to := c.holder.queueFor(c.size), c.holder.queueFor(c.size+by)
	if from == to {
		to.claims.MoveToBack(c.place)
	} else {
		from.claims.Remove(c.place)
		c.place = to.claims.PushBack(c)
	}
	from.total -= c.size
	c.size += by
	to.total += c.size
	c.pool.total += by
	heap.Fix(&c.pool.heaviest, c.holder.heapIndex)
}

func (c *Claim) remove() {
	c.resize(-c.size)
	c.holder.small.claims.Remove(c.place)
	if c.holder.small.claims.Len()+c.holder.large.claims.Len() == 0 {
		heap.Remove(&c.pool.heaviest, c.holder.heapIndex)
		delete(c.pool.bySender, c.holder.sender)
	}
	c.holder = nil
}

func (p *Pool) evictOverflow() {
	for p.total > p.limit {
		heaviest := p.heaviest[0]
		queue := &heaviest.large
		if heaviest.small.total > heaviest.large.total {
			queue = &heaviest.small
		}
		idlest := queue.claims.Front().Value.(*Claim)
		idlest.remove()
		idlest.evict()
	}
}

// holderHeap is a [heap.Interface] with the heaviest holder first.
type holderHeap []*holder

func (h holderHeap) Len() int           { return len(h) }
func (h holderHeap) Less(i, j int) bool { return h[i].total() > h[j].total() }

func (h holderHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *holderHeap) Push(value any) {
	added := value.(*holder)
	added.heapIndex, *h = len(*h), append(*h, added)
}

func (h *holderHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
