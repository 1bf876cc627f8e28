package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/textfile"
	"github.com/hushgram/hushgram/producers"
)

// edge is the project's edge or, with --via, the user's program.
func (s *send) edge(home system.Home) (producers.Edge, error) {
	if s.via == "" {
		return home.Device()
	}
	// Both are checked now, before a report is charged for.
	program, err := exec.LookPath(s.via)
	if err != nil {
		return producers.Edge{}, fmt.Errorf("--via takes the path of one program, without arguments: %w", err)
	}
	if _, err := os.Stat(s.manifestFile); err != nil {
		return producers.Edge{}, fmt.Errorf("%w; `hushgram manifest FILE` writes one", err)
	}
	return producers.Edge{Carrier: &producers.Carrier{
		Manifest: func(context.Context) ([]byte, error) {
			return textfile.ReadFile(s.manifestFile, config.MaxManifestBytes)
		},
		Publish: func(ctx context.Context, topic string, report []byte) error {
			publisher := exec.CommandContext(ctx, program, topic)
			publisher.Stdin, publisher.Stdout, publisher.Stderr = bytes.NewReader(report), os.Stderr, os.Stderr
			if err := publisher.Run(); err != nil {
				return fmt.Errorf("%s: %w", s.via, err)
			}
			return nil
		},
	}}, nil
}
