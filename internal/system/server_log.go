package system

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

// serverLog passes on an embedded server's warnings and errors, except those that could name a
// sender. It is also the only way to learn that the running server has met damage.
type serverLog struct {
	log, sampled zerolog.Logger
	fatal        chan error

	running, sawCorruption atomic.Bool
	// halted is closed once the server has been blocked from truncating a damaged file.
	halted chan struct{}
	halt   func()
}

func newServerLog(log zerolog.Logger) *serverLog {
	l := &serverLog{
		log: log, sampled: log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Hour}),
		fatal: make(chan error, 1), halted: make(chan struct{}),
	}
	l.halt = sync.OnceFunc(func() { close(l.halted) })
	return l
}

var (
	// aboutAClient matches addresses and connection numbers, and the topics under which NATS quotes
	// what a client chose, such as its name, inbox or MQTT client id.
	aboutAClient = regexp.MustCompile(`(?i)\b(cid|wid|mid|mid_ws):\d|\d+\.\d+\.\d+\.\d+|\]:\d|` +
		`\b(client|user|session|subject|subscription|request|authentication|authorization|callout|handshake)\b|mqtt`)
	// aboutStorage matches messages that quote only streams and files, whose paths may hold anything.
	aboutStorage = regexp.MustCompile(`^(Filestore \[[A-Z]+\] |JetStream (failed to store a msg on )?stream '[A-Z]+ > [A-Z]+')`)
	// expected matches advice that does not apply: tokens stay in memory, and only loopback goes without TLS unasked.
	expected = regexp.MustCompile(`^(Plaintext passwords detected|Websocket not configured with TLS)`)
)

func (l *serverLog) Warnf(format string, args ...any) {
	l.pass(zerolog.WarnLevel, fmt.Sprintf(format, args...))
}

func (l *serverLog) Errorf(format string, args ...any) {
	l.pass(zerolog.ErrorLevel, fmt.Sprintf(format, args...))
}

func (l *serverLog) pass(level zerolog.Level, message string) {
	if expected.MatchString(message) {
		return
	}
	if !aboutStorage.MatchString(message) && aboutAClient.MatchString(message) {
		l.sampled.Debug().Msg("NATS's messages about single clients are left out, because they could name a sender")
		return
	}
	l.log.WithLevel(level).Msg(strings.TrimSpace(message))
	switch {
	case !l.running.Load():
	case strings.Contains(message, "indexCacheBuf corrupt record"):
		// As soon as this call returns, NATS truncates the block at the damage. So the call never
		// returns: the process ends, and the next start saves the block's intact messages.
		l.halt()
		select {}
	case strings.Contains(message, "malformed or corrupt message"):
		l.sawCorruption.Store(true)
	}
}

func (l *serverLog) isHalted() bool {
	select {
	case <-l.halted:
		return true
	default:
		return false
	}
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}
