package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hushgram/hushgram/producers"
)

// These bound the calls that use the network.
const defaultWait, maxWait = 10 * time.Second, 10 * time.Minute

var errNotOpen = fmt.Errorf("%w; make \"open\" the first call", producers.ErrClosed)

// session serves one host. It takes requests in order, except that those which wait for the
// network are answered later, so that they delay neither an observation nor an opt-out.
type session struct {
	device *producers.Device
	// linger is how long a silent edge is waited for once the input has ended.
	linger time.Duration
	// openErr is why the device cannot be used. unanswered is the last error that the host did not ask to hear.
	openErr, unanswered error

	signInToken atomic.Pointer[string]
	waiting     sync.WaitGroup

	outputMu sync.Mutex
	output   *json.Encoder
}

func newSession(output io.Writer, linger time.Duration) *session {
	return &session{linger: linger, openErr: errNotOpen, output: json.NewEncoder(output)}
}

func (s *session) serve(ending context.Context, line []byte) {
	r, err := parseRequest(line)
	switch {
	case err != nil:
	case r.Call == "open":
		err = s.open(r)
	case r.Call == "status":
		s.answer(r.ID, nil, s.status())
		return
	case r.Call == "set_consent" && s.device != nil:
		// An opt-out must be stored even if the state folder is damaged.
		err = s.device.SetConsent(r.Consent)
	case s.openErr != nil:
		err = s.openErr
	case r.Call == "flush":
		s.answerLater(ending, r, s.device.Flush)
		return
	case r.Call == "refresh":
		s.answerLater(ending, r, s.device.Refresh)
		return
	default:
		err = s.call(r)
	}
	if r.ID == nil && isMistake(err) {
		s.unanswered = err
	}
	s.answer(r.ID, err, nil)
}

// isMistake is false for the refusals that an app meets in normal use, such as when it reports at every start.
func isMistake(err error) bool {
	return err != nil && !errors.Is(err, producers.ErrAlreadyReported) && !errors.Is(err, producers.ErrNoConsent)
}

func (s *session) open(r request) error {
	if !errors.Is(s.openErr, errNotOpen) {
		return errors.New("\"open\" was called before; start another hushgram-device for another device")
	}
	if r.Protocol != protocolVersion {
		s.openErr = fmt.Errorf("the host asks for protocol %d, and this program speaks %d; use matching releases", r.Protocol, protocolVersion)
		return s.openErr
	}
	options, err := parseOptions(r.Options, s.currentToken)
	if err == nil {
		options.Linger = s.linger
		s.device, err = producers.Open(options)
	}
	s.openErr = err
	return err
}

// call makes a call that does not wait for the network.
func (s *session) call(r request) error {
	switch r.Call {
	case "observe":
		s.device.Observe(r.Metric, r.value())
		return nil
	case "report":
		_, err := s.device.Report(r.Metric, r.value())
		return err
	case "check":
		return s.device.Check(r.Metric, r.value())
	case "set_sign_in_token":
		s.signInToken.Store(&r.Token)
		return nil
	}
	return fmt.Errorf("there is no call %.40q; see docs/pipe.md", r.Call)
}

func (s *session) currentToken(context.Context) (string, error) {
	token := s.signInToken.Load()
	if token == nil || *token == "" {
		return "", errors.New("the edge requires passes, and the user is not signed in; call set_sign_in_token")
	}
	return *token, nil
}

func (s *session) status() *status {
	current, err := s.device.Status()
	current.Problem = cmp.Or(s.openErr, errors.Join(err, current.Problem, s.unanswered))
	return newStatus(current)
}

func (s *session) answerLater(ending context.Context, r request, work func(context.Context) error) {
	wait := defaultWait
	if r.Seconds > 0 {
		wait = time.Duration(min(r.Seconds, maxWait.Seconds()) * float64(time.Second))
	}
	// The input's end does not cancel the work, since a host may write its last line and then wait for the answer.
	working, cancel := context.WithTimeout(context.Background(), wait)
	stop := context.AfterFunc(ending, func() { time.AfterFunc(s.linger, cancel) })
	s.waiting.Go(func() {
		defer cancel()
		defer stop()
		s.answer(r.ID, work(working), nil)
	})
}

func (s *session) answer(id json.RawMessage, err error, status *status) {
	if id == nil {
		return
	}
	s.outputMu.Lock()
	defer s.outputMu.Unlock()
	// A host that has exited needs no answer.
	_ = s.output.Encode(answer{ID: id, OK: err == nil, Error: newFailure(err), Status: status})
}

// close delivers what it can, and stores the rest for a later run.
func (s *session) close() error {
	s.waiting.Wait()
	err := s.device.Close()
	// A host that reads no answers, such as a shell script, learns of its mistakes from the exit status.
	if s.openErr != nil && !errors.Is(s.openErr, errNotOpen) {
		return s.openErr
	}
	return errors.Join(s.unanswered, err)
}
