package streamfiles

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hushgram/hushgram/internal/keystore"
)

func readIfPresent(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// subfolders lists the paths of the folders in one that may not exist.
func subfolders(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var paths []string
	for _, entry := range entries {
		if entry.IsDir() {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

// keepCopy names the copy after its content, so that finding the same damage again adds no file.
func keepCopy(storeDir, stream, file string, data []byte) (string, error) {
	digest := sha256.Sum256(data)
	path := filepath.Join(storeDir, KeptFolder, fmt.Sprintf("%s-%s-%x", stream, file, digest[:6]))
	if err := keystore.WriteSecret(path, data); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return path, nil
}

// replaceFile leaves either the old content or the new, whenever it is interrupted.
func replaceFile(path string, data []byte) error {
	next := path + ".new"
	if err := os.RemoveAll(next); err != nil {
		return err
	}
	if err := keystore.WriteSecret(next, data); err != nil {
		return err
	}
	return os.Rename(next, path)
}
