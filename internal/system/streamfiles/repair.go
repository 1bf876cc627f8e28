// Package streamfiles checks and repairs the files of an embedded NATS server before it starts.
//
// NATS itself cuts a block short at its first bad record, and so drops every good one after it.
// [Repair] keeps a copy of the file, removes only the bad records, and records the loss in the
// stream. The formats are those of nats-server's filestore.go, and the tests run the real server.
package streamfiles

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/internal/bus"
)

const (
	// KeptFolder, in a server's folder, holds the copies of damaged files.
	KeptFolder = "damaged"
	// stoppedFile exists after a clean stop, when the indexes describe the blocks exactly.
	stoppedFile = "stopped"
)

// MarkStopped notes that a server stopped cleanly. The next [Repair] then knows that
// a missing block was lost, and not purged since its index was written.
func MarkStopped(storeDir string) error {
	return os.WriteFile(filepath.Join(storeDir, stoppedFile), nil, 0o600)
}

// Repair checks every stream in a stopped server's folder, and logs what it repairs. It can be
// interrupted at any point, because it records a loss before it removes the evidence.
func Repair(ctx context.Context, storeDir string, log zerolog.Logger) error {
	marker := filepath.Join(storeDir, stoppedFile)
	_, err := os.Stat(marker)
	stopped := err == nil
	dirs, err := Folders(storeDir)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		s := stream{storeDir: storeDir, dir: dir, name: filepath.Base(dir), stopped: stopped, log: log}
		if err := s.repair(ctx); err != nil {
			return fmt.Errorf("check the stream %s: %w", s.name, err)
		}
	}
	return os.RemoveAll(marker)
}

// Folders lists the folders of the streams in a server's folder.
func Folders(storeDir string) ([]string, error) {
	accounts, err := subfolders(filepath.Join(storeDir, server.JetStreamStoreDir))
	if err != nil {
		return nil, err
	}
	var all []string
	for _, account := range accounts {
		dirs, err := subfolders(filepath.Join(account, "streams"))
		if err != nil {
			return nil, err
		}
		all = append(all, dirs...)
	}
	return all, nil
}

// Folder is where a server keeps a stream of an account.
func Folder(storeDir, account, stream string) string {
	return filepath.Join(storeDir, server.JetStreamStoreDir, account, "streams", stream)
}

type stream struct {
	storeDir, dir, name string
	// stopped says that the index is up to date.
	stopped bool
	log     zerolog.Logger
}

func (s *stream) blockPath(number uint64) string {
	return filepath.Join(s.dir, "msgs", fmt.Sprint(number, ".blk"))
}

func (s *stream) indexPath() string { return filepath.Join(s.dir, "msgs", "index.db") }

func (s *stream) repair(ctx context.Context) error {
	numbers, err := s.blockNumbers()
	if err != nil {
		return err
	}
	data, err := readIfPresent(s.indexPath())
	if err != nil {
		return err
	}
	// NATS was interrupted while it made or deleted this stream.
	if len(numbers) == 0 && data == nil || strings.HasPrefix(s.name, ".") {
		return nil
	}
	if err := errors.Join(s.repairSettings(), s.repairConsumers()); err != nil {
		return err
	}
	return s.repairBlocks(ctx, numbers, parseIndex(data, s.name))
}

func (s *stream) blockNumbers() ([]uint64, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, "msgs"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var numbers []uint64
	for _, entry := range entries {
		name, isBlock := strings.CutSuffix(entry.Name(), ".blk")
		if number, err := strconv.ParseUint(name, 10, 32); isBlock && err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func (s *stream) repairBlocks(ctx context.Context, numbers []uint64, known index) error {
	var (
		highest, lastNumber uint64
		damagedBytes        int
		lost                bool
		gapsOf              = map[uint64][]gap{}
	)
	acknowledged := known.last
	if !s.stopped && acknowledged > 0 {
		acknowledged-- // After a write has failed, the index may count that one too.
	}
	for i, number := range numbers {
		if err := ctx.Err(); err != nil {
			return err
		}
		data, err := os.ReadFile(s.blockPath(number))
		if err != nil {
			return err
		}
		listedLast := known.blocks[number]
		delete(known.blocks, number)
		lastNumber = number
		if bytes.HasPrefix(data, []byte("cmp")) { // An operator has turned compression on.
			highest = max(highest, listedLast)
			continue
		}
		gaps, blockHighest := scanBlock(data, blockChecksum(s.name, number))
		highest = max(highest, blockHighest)
		if len(gaps) > 0 {
			gapsOf[number] = gaps
			// A write that the index knows of was complete, whatever it looks like now.
			tail := gaps[len(gaps)-1]
			if i == len(numbers)-1 && tail.end == len(data) && highest >= acknowledged && isTorn(data[tail.start:], tail.start) {
				s.log.Info().Str("stream", s.name).Int("bytes", tail.end-tail.start).Msg("dropped a last write that was never finished")
				gaps = gaps[:len(gaps)-1]
			}
		}
		if len(gaps) == 0 && s.stopped && blockHighest < listedLast {
			gaps = []gap{{start: len(data), end: len(data)}}
		}
		if len(gaps) == 0 {
			continue
		}
		if err := s.reportBlock(number, data, gaps); err != nil {
			return err
		}
		lost = true
		for _, gap := range gaps {
			damagedBytes += gap.end - gap.start
		}
	}

	// The blocks that are still in known.blocks were not found. After a crash, they may simply have been purged.
	missing := slices.Sorted(maps.Keys(known.blocks))
	if s.stopped && len(missing) > 0 || !lost && highest < acknowledged {
		s.log.Error().Str("stream", s.name).Uints64("missing_blocks", missing).Msg("a stream is damaged: messages that it once held are gone" + advice)
		if err := s.recordLoss(bus.Loss{ID: fmt.Sprint("gone-", known.last, "-", highest), To: time.Now()}); err != nil {
			return err
		}
		lost = true
	}
	if lost {
		// Consumers and the sketch store remember sequences, so a lost message's must not be given out again.
		// The tombstone gets an unused sequence, since it would delete a message with the same one.
		last := max(known.last, highest+uint64(damagedBytes/minRecord)) + 1
		number := slices.Max(append(missing, lastNumber)) + 1
		if err := replaceFile(s.blockPath(number), tombstone(last, time.Now(), blockChecksum(s.name, number))); err != nil {
			return err
		}
	}
	if lost || len(missing) > 0 {
		// Without its index, NATS reads the blocks as they now are.
		if err := os.RemoveAll(s.indexPath()); err != nil {
			return err
		}
	}
	for number, gaps := range gapsOf {
		if err := s.rewriteBlock(number, gaps); err != nil {
			return err
		}
	}
	return nil
}

const advice = `; check the disk, and see "Damaged streams" in docs/operations.md`

// reportBlock keeps a damaged block, and records when its lost messages can have been stored.
func (s *stream) reportBlock(number uint64, data []byte, gaps []gap) error {
	path := s.blockPath(number)
	kept, err := s.keep(filepath.Base(path), data, "part of a block is lost, and every intact message in it was saved")
	if err != nil {
		return err
	}
	loss := bus.Loss{ID: filepath.Base(kept), To: cmp.Or(gaps[len(gaps)-1].before, time.Now())}
	// Only this stream stores a report at the time that it reaches the edge.
	if s.name == bus.ReportsStream {
		loss.From = gaps[0].after
	}
	return s.recordLoss(loss)
}

func (s *stream) rewriteBlock(number uint64, gaps []gap) error {
	data, err := os.ReadFile(s.blockPath(number))
	if err != nil {
		return err
	}
	if gaps[0].end == len(data) { // This needs no free space.
		return os.Truncate(s.blockPath(number), int64(gaps[0].start))
	}
	return replaceFile(s.blockPath(number), removeGaps(data, gaps))
}

// keep copies a damaged file, and logs what is wrong with it.
func (s *stream) keep(file string, data []byte, problem string) (string, error) {
	kept, err := keepCopy(s.storeDir, s.name, file, data)
	if err != nil {
		return "", fmt.Errorf("%s is damaged, and is left as it is until a copy can be kept: %w", file, err)
	}
	s.log.Error().Str("stream", s.name).Str("copy", kept).Msg("a stream is damaged: " + problem + advice)
	return kept, nil
}
