package stash

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"os"
)

const tagSize = 16

type disk interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
}

// scratch holds numbered blocks of one size, under a key that never leaves memory. Each block is
// written once, so its number serves as the nonce.
type scratch struct {
	disk      disk
	aead      cipher.AEAD
	encrypted []byte
}

func newScratch(on disk, blockSize int) *scratch {
	var key [16]byte
	_, _ = rand.Read(key[:]) // documented never to fail
	// Neither can fail with a key of this length.
	block, _ := aes.NewCipher(key[:])
	aead, _ := cipher.NewGCM(block)
	return &scratch{disk: on, aead: aead, encrypted: make([]byte, blockSize+tagSize)}
}

func nonce(block int) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 4, 12), uint64(block))
}

func (s *scratch) write(block int, data []byte) error {
	_, err := s.disk.WriteAt(s.aead.Seal(s.encrypted[:0], nonce(block), data, nil), int64(block)*int64(len(s.encrypted)))
	return explain(err)
}

// read returns a block, which is valid until the next call.
func (s *scratch) read(block int) ([]byte, error) {
	if _, err := s.disk.ReadAt(s.encrypted, int64(block)*int64(len(s.encrypted))); err != nil {
		return nil, explain(err)
	}
	data, err := s.aead.Open(s.encrypted[:0], nonce(block), s.encrypted, nil)
	return data, explain(err)
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("scratch space: %w; set TMPDIR to a folder with room for three times the window's reports", err)
}

// tempFile has no name where the system allows that, so that not even a crash leaves it behind.
type tempFile struct {
	*os.File
	named bool
}

func newTempFile() (disk, error) {
	file, err := os.CreateTemp("", "hushgram-scratch-")
	if err != nil {
		return nil, explain(err)
	}
	return tempFile{file, os.Remove(file.Name()) != nil}, nil
}

func (f tempFile) Close() error {
	err := f.File.Close()
	if f.named {
		return os.Remove(f.Name())
	}
	return err
}
