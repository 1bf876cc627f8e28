package fair

import (
	"container/list"
	"sync"
)

// A sender must leave half as much room as it holds.
const heldPerSpareByte = 2

// HasRoom reports whether a sender that holds some bytes of a queue may add to it, given how many would then be free.
// One sender alone can fill two thirds of a queue, and a lighter one still finds room.
func HasRoom(held, spare int) bool { return held <= heldPerSpareByte*spare }

// Queue runs jobs one at a time, and takes one from each waiting sender in rotation. So a sender's job waits for
// one job of each other sender, however many they have queued. It is safe for concurrent use.
type Queue struct {
	limit int

	mu       sync.Mutex
	bytes    int
	bySender map[Sender]*backlog
	// rotation has the backlog whose job is next at its front.
	rotation list.List
	running  bool
}

// backlog is the waiting jobs of one sender, oldest first.
type backlog struct {
	sender Sender
	bytes  int
	jobs   []job
}

type job struct {
	size int
	run  func()
}

// NewQueue returns a queue whose waiting jobs may hold so many bytes. It has a goroutine only while it has jobs.
func NewQueue(limit int) *Queue { return &Queue{limit: limit, bySender: map[Sender]*backlog{}} }

// Add queues a job that holds size bytes until it runs. It reports false, and drops the job, if the sender has no room left.
func (q *Queue) Add(sender Sender, size int, run func()) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := q.bySender[sender]
	if waiting == nil {
		waiting = &backlog{sender: sender}
	}
	if !HasRoom(waiting.bytes, q.limit-q.bytes-size) {
		return false
	}
	if len(waiting.jobs) == 0 {
		q.bySender[sender] = waiting
		q.rotation.PushBack(waiting)
	}
	waiting.jobs = append(waiting.jobs, job{size, run})
	waiting.bytes += size
	q.bytes += size
	if !q.running {
		q.running = true
		go func() {
			for run := q.next(); run != nil; run = q.next() {
				run()
			}
		}()
	}
	return true
}

// next removes the job that is due. It returns nil if none waits, and its caller must then stop.
func (q *Queue) next() func() {
	q.mu.Lock()
	defer q.mu.Unlock()
	front := q.rotation.Front()
	if front == nil {
		q.running = false
		return nil
	}
	waiting := front.Value.(*backlog)
	due := waiting.jobs[0]
	waiting.jobs[0], waiting.jobs = job{}, waiting.jobs[1:]
	waiting.bytes -= due.size
	q.bytes -= due.size
	if len(waiting.jobs) > 0 {
		q.rotation.MoveToBack(front)
	} else {
		q.rotation.Remove(front)
		delete(q.bySender, waiting.sender)
	}
	return due.run
}
