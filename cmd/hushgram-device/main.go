// Command hushgram-device is the device SDK for any language. Its host program writes JSON lines to
// its standard input and reads the answers from its standard output. docs/pipe.md has the protocol.
package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// version is set with -ldflags "-X main.version=v1.2.3".
var version string

const (
	// exitLimit bounds how long the program outlives its host, even if the disk hangs.
	exitLimit = 15 * time.Second
	// linger is longer than the Go SDK's default, because the host does not wait for this program.
	// Closing takes at most four times as long, which is within exitLimit.
	linger = 2500 * time.Millisecond
	// maxLineBytes leaves room for the largest manifest, in base64.
	maxLineBytes    = 96 << 20
	maxWaitingLines = 1 << 14
)

func main() {
	showVersion := flag.Bool("version", false, "print the version of the program and of its protocol")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "hushgram-device reports to Hushgram for another program, which writes JSON lines to it. See docs/pipe.md.")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if *showVersion {
		fmt.Printf("hushgram-device %s, protocol %d\n", cmp.Or(version, "unknown"), protocolVersion)
		return
	}

	// These signals come when the host or its terminal ends, and what the host wrote must still be sent.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP, syscall.SIGINT)
	ending, end := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	context.AfterFunc(ending, func() { time.AfterFunc(exitLimit, func() { os.Exit(1) }) })

	if err := run(ending, end, os.Stdin, newSession(os.Stdout, linger)); err != nil {
		fmt.Fprintln(os.Stderr, "hushgram-device:", err)
		os.Exit(1)
	}
}

// run serves requests until the input ends or ending is done, and then closes the device. It reads
// ahead of the requests, so that a slow disk neither blocks the host nor hides that it has exited.
func run(ending context.Context, end context.CancelFunc, input io.Reader, s *session) error {
	lines, scanner := make(chan []byte, maxWaitingLines), bufio.NewScanner(input)
	scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	readErr := make(chan error, 1)
	go func() {
		defer end()
		for scanner.Scan() {
			if line := bytes.TrimSpace(scanner.Bytes()); len(line) > 0 {
				lines <- bytes.Clone(line)
			}
		}
		if err := scanner.Err(); err != nil {
			readErr <- fmt.Errorf("reading a line of at most %d MiB: %w", maxLineBytes>>20, err)
		}
	}()

	for ending.Err() == nil || len(lines) > 0 {
		select {
		case line := <-lines:
			s.serve(ending, line)
		case <-ending.Done():
		}
	}
	select {
	case err := <-readErr:
		return errors.Join(err, s.close())
	default:
		return s.close()
	}
}
