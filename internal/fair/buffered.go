package fair

import (
	"bytes"
	"net/http"
)

// Buffered runs only so many calls of a handler at once, and sends each response after its call has
// returned. A [Guard] cannot see what a handler holds while it builds a large response. This bounds
// that, and leaves a stalled reader with only bytes, which the guard counts.
//
// A handler that flushes is a stream: from then on it is neither counted nor buffered.
func Buffered(handler http.Handler, atOnce int) http.Handler {
	running := make(chan struct{}, atOnce)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case running <- struct{}{}:
		case <-r.Context().Done():
			http.Error(w, "too many requests are waiting; try again later", http.StatusServiceUnavailable)
			return
		}
		response := &bufferedResponse{ResponseWriter: w, running: running}
		defer response.send() //nolint:errcheck // A client that has gone needs no error.
		handler.ServeHTTP(response, r)
	})
}

type bufferedResponse struct {
	http.ResponseWriter
	// running is nil once the buffer has been sent.
	running chan struct{}
	buffer  bytes.Buffer
}

func (b *bufferedResponse) Write(data []byte) (int, error) {
	if b.running == nil {
		return b.ResponseWriter.Write(data)
	}
	return b.buffer.Write(data)
}

func (b *bufferedResponse) send() error {
	if b.running == nil {
		return nil
	}
	<-b.running
	data := b.buffer.Bytes()
	b.running, b.buffer = nil, bytes.Buffer{}
	_, err := b.ResponseWriter.Write(data)
	return err
}

func (b *bufferedResponse) FlushError() error {
	if err := b.send(); err != nil {
		return err
	}
	return http.NewResponseController(b.ResponseWriter).Flush()
}

// Unwrap is for [http.ResponseController].
func (b *bufferedResponse) Unwrap() http.ResponseWriter { return b.ResponseWriter }

// Stream ends the buffering of a response that is too large for it. For the rest of the request, the
// [Guard] charges the client for the bytes that the handler keeps in order to write it.
func Stream(w http.ResponseWriter, kept int) {
	for inner := w; ; {
		if e, guarded := inner.(*exchange); guarded {
			// The limit keeps the largest response from evicting itself.
			e.claim.Grow(min(kept, e.claim.pool.limit/3))
		}
		wrapper, wraps := inner.(interface{ Unwrap() http.ResponseWriter })
		if !wraps {
			break
		}
		inner = wrapper.Unwrap()
	}
	_ = http.NewResponseController(w).Flush() // The next write reports a failure.
}
