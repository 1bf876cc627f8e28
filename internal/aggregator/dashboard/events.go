package dashboard

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/packed"

	"github.com/hushgram/hushgram/streams"
)

const (
	maxSubscribers = 10_000
	eventValues    = 100
	// A subscriber that falls behind gets the latest event of each of this many windows.
	maxPendingWindows = 16
	keepAlive         = 15 * time.Second
	// A subscriber that reads nothing for this long is disconnected.
	writeTimeout = 30 * time.Second
)

// event is one window's histogram, encoded once for all subscribers.
type event struct {
	serial uint64
	window streams.Window
	data   []byte
}

// snapshot is never modified. Subscribers share it and have no queues, so a stuck one holds
// only the snapshot that it was writing.
type snapshot struct {
	events []event // by serial
	// first is the event of the latest window, which a new subscriber begins with.
	first event
	// outdated is closed when there is a newer snapshot.
	outdated chan struct{}
}

// feed is the one subscription to a metric, for as long as anybody listens.
type feed struct {
	latest atomic.Pointer[snapshot]
	ended  <-chan struct{}
	end    context.CancelFunc
	// listeners is guarded by the mutex of feeds.
	listeners int
}

func (f *feed) publish(window, latest streams.Window, data []byte) {
	old := f.latest.Load()
	next := event{serial: 1, window: window, data: data}
	if len(old.events) > 0 {
		next.serial += old.events[len(old.events)-1].serial
	}
	events := slices.DeleteFunc(slices.Clone(old.events), func(e event) bool { return e.window == window })
	if len(events) == maxPendingWindows {
		oldest := 0
		if events[0].window == latest {
			oldest = 1
		}
		events = slices.Delete(events, oldest, oldest+1)
	}
	first := old.first
	if window == latest {
		first = next
	}
	f.latest.Store(&snapshot{events: append(events, next), first: first, outdated: make(chan struct{})})
	close(old.outdated)
}

type feeds struct {
	ctx     context.Context
	core    *bus.Conn
	control *bus.Control
	cache   *cache

	mu        sync.Mutex
	byMetric  map[string]*feed
	listeners int
}

func (fs *feeds) join(metric string) (_ *feed, leave func(), _ error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.listeners == maxSubscribers {
		return nil, nil, statusErrorf(http.StatusTooManyRequests, "this server has %d subscribers already; use another, or try later", maxSubscribers)
	}
	f := fs.byMetric[metric]
	if f == nil {
		ctx, end := context.WithCancel(fs.ctx)
		f = &feed{ended: ctx.Done(), end: end}
		f.latest.Store(&snapshot{outdated: make(chan struct{})})
		fs.byMetric[metric] = f
		go fs.follow(ctx, metric, f)
	}
	f.listeners++
	fs.listeners++
	return f, func() {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		fs.listeners--
		f.listeners--
		if f.listeners == 0 {
			f.end()
			delete(fs.byMetric, metric)
		}
	}, nil
}

// follow ends the feed on any failure. Its subscribers then connect again, and are told the cause.
func (fs *feeds) follow(ctx context.Context, metric string, f *feed) {
	defer f.end()
	follower, err := fs.core.Follow(ctx, metric, fs.control)
	if err != nil {
		return
	}
	defer follower.Stop()
	for {
		document, err := follower.Next(ctx)
		if err != nil {
			return
		}
		h, err := packed.Decode(document.Body)
		if err != nil {
			return
		}
		window, data := windowOf(&h.Frame), bytes.NewBufferString("event: histogram\ndata: ")
		fs.cache.put(histogramKey(window), histogramEntry(h))
		part, e := newExcerpt(h, selection{top: eventValues})
		if err := e.write(data, part); err != nil {
			return
		}
		f.publish(window, follower.Latest(), append(data.Bytes(), "\n\n"...))
	}
}

func (d *dashboard) serveEvents(w http.ResponseWriter, r request) error {
	if _, err := d.windows(r); err != nil {
		return err
	}
	f, leave, err := d.feeds.join(r.metric)
	if err != nil {
		return err
	}
	defer leave()
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // asks nginx to pass events on at once
	connection := http.NewResponseController(w)
	send := func(data []byte) bool {
		// A writer without deadlines still works.
		_ = connection.SetWriteDeadline(time.Now().Add(writeTimeout))
		_, err := w.Write(data)
		return err == nil && connection.Flush() == nil
	}

	seen := f.latest.Load()
	alive, sent := send([]byte("retry: 2000\n\n")), uint64(0)
	if len(seen.events) > 0 {
		alive = alive && send(seen.first.data)
		sent = seen.events[len(seen.events)-1].serial
	}
	ticker := time.NewTicker(keepAlive)
	defer ticker.Stop()
	for alive {
		select {
		case <-seen.outdated:
			seen = f.latest.Load()
			for _, e := range seen.events {
				if alive && e.serial > sent {
					alive, sent = send(e.data), e.serial
				}
			}
		case <-ticker.C:
			alive = send([]byte(":\n\n"))
		case <-f.ended:
			alive = false
		case <-r.Context().Done():
			alive = false
		}
	}
	return nil
}
