package system

import (
	"archive/tar"
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
)

// A back-up is a tar file in gzip, whose checksum and length reveal damage and cuts. It holds:
//
//	backup.json                    a backupHeader, always first
//	core/STREAM/SUBJECT/SEQUENCE   one message, in the order of its stream
//	manifest.bin                   the signed manifest
//	project/PATH                   a file of the project's folder
const (
	backupFormat = 1

	headerEntry   = "backup.json"
	manifestEntry = "manifest.bin"
	messagePrefix = "core/"
	filePrefix    = "project/"

	maxEntryBytes   = config.MaxManifestBytes
	maxProjectBytes = 256 << 20
)

// backedUpStreams leaves out the watermarks and heartbeats, which workers write anew, and the
// gateway's unshuffled reports, which like the edge's must not be kept.
var backedUpStreams = []string{bus.BatchesStream, bus.ResultsStream, bus.ControlStream}

type backupHeader struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	// Losses holds the known damage to each stream.
	Losses map[string][]bus.Loss `json:"losses"`
}

type archiveWriter struct {
	buffer  *bufio.Writer
	zipped  *gzip.Writer
	entries *tar.Writer
	time    time.Time
	// projectBytes counts the project's files so far.
	projectBytes int64
}

func newArchiveWriter(to io.Writer, header backupHeader) (*archiveWriter, error) {
	// The compressor writes a few hundred bytes at a time.
	buffer := bufio.NewWriterSize(to, 1<<20)
	// Sealed reports do not compress, so effort would be wasted.
	zipped, err := gzip.NewWriterLevel(buffer, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	archive := &archiveWriter{buffer: buffer, zipped: zipped, entries: tar.NewWriter(zipped), time: header.Time}
	return archive, archive.add(headerEntry, encoded)
}

func (w *archiveWriter) add(name string, content []byte) error {
	if err := w.entries.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content)), ModTime: w.time}); err != nil {
		return err
	}
	_, err := w.entries.Write(content)
	return err
}

func (w *archiveWriter) addMessage(stream string, message bus.Message) error {
	return w.add(fmt.Sprintf("%s%s/%s/%d", messagePrefix, stream, message.Subject, message.Sequence), message.Data)
}

func (w *archiveWriter) close() error {
	return errors.Join(w.entries.Close(), w.zipped.Close(), w.buffer.Flush())
}

// archiveIndex is all of a back-up but its messages.
type archiveIndex struct {
	backupHeader
	signed []byte
	files  map[File][]byte
}

func damagedArchive(cause error) error {
	return fmt.Errorf("it is not a back-up, or is damaged or cut short (%w); use another copy", cause)
}

// readArchive reads a back-up to its end, and passes each message to onMessage.
func readArchive(from io.Reader, onMessage func(stream, subject string, data []byte) error) (archiveIndex, error) {
	zipped, err := gzip.NewReader(from)
	if err != nil {
		return archiveIndex{}, damagedArchive(err)
	}
	entries, index, projectBytes := tar.NewReader(zipped), archiveIndex{files: map[File][]byte{}}, 0
	for {
		name, content, err := nextEntry(entries)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return archiveIndex{}, damagedArchive(err)
		}
		file, isFile := strings.CutPrefix(name, filePrefix)
		stream, subject, isMessage := strings.Cut(strings.TrimPrefix(path.Dir(name), messagePrefix), "/")
		switch {
		case index.Format == 0:
			err = index.readHeader(name, content)
		case name == manifestEntry:
			index.signed = content
		case isFile && CanBackUp(file) && projectBytes+len(content) <= maxProjectBytes:
			index.files[File(file)] = content
			projectBytes += len(content)
		case isMessage && slices.Contains(backedUpStreams, stream) && strings.HasPrefix(subject, strings.ToLower(stream)+"."):
			err = onMessage(stream, subject, content)
		default:
			err = damagedArchive(fmt.Errorf("it holds %.70q", name))
		}
		if err != nil {
			return archiveIndex{}, err
		}
	}
	// The checksum comes after the last entry.
	if _, err := io.Copy(io.Discard, zipped); err != nil {
		return archiveIndex{}, damagedArchive(err)
	}
	if index.signed == nil {
		return archiveIndex{}, damagedArchive(errors.New("it has no manifest"))
	}
	return index, nil
}

func nextEntry(entries *tar.Reader) (name string, content []byte, err error) {
	entry, err := entries.Next()
	if err != nil {
		return "", nil, err
	}
	if entry.Typeflag != tar.TypeReg || entry.Size > maxEntryBytes {
		return "", nil, fmt.Errorf("it holds %.70q", entry.Name)
	}
	content = make([]byte, entry.Size)
	_, err = io.ReadFull(entries, content)
	return entry.Name, content, err
}

func (h *backupHeader) readHeader(name string, content []byte) error {
	err := json.Unmarshal(content, h)
	switch {
	case name == headerEntry && h.Format > backupFormat:
		return fmt.Errorf("it has format %d, and this release reads format %d; upgrade hushgram", h.Format, backupFormat)
	case name != headerEntry || err != nil || h.Format != backupFormat:
		return damagedArchive(errors.New("it has no header"))
	}
	return nil
}

// CanBackUp reports whether a back-up may hold a path with slashes. It must stay inside the
// project's folder and name nothing hidden, so that a restore cannot write a shell's settings.
func CanBackUp(name string) bool {
	return fs.ValidPath(name) && filepath.IsLocal(name) && !strings.Contains(name, `\`) && !strings.Contains("/"+name, "/.")
}
