//go:build unix

package released

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

const releasedCommit = "65daf8beffe7212a5321b382c87d2c4fbbb5352d"

var (
	// checkout is the root of the repository.
	checkout string
	// todayDir receives the programs that are built from the checkout.
	todayDir string
)

func TestMain(m *testing.M) {
	var err error
	if checkout, err = filepath.Abs("../../.."); err != nil {
		panic(err)
	}
	if todayDir, err = os.MkdirTemp("", "hushgram-today-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(todayDir)
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(content), 0o600))
}

// output returns what a command printed. An error includes its standard error.
func output(command *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return stdout, fmt.Errorf("%s: %w\n%s", command, err, &stderr)
	}
	return stdout, nil
}

func runGo(dir string, args ...string) error {
	command := exec.Command("go", args...)
	command.Dir, command.Env = dir, append(os.Environ(), "GOFLAGS=-buildvcs=false", "GOWORK=")
	_, err := output(command)
	return err
}

var readHistory = sync.OnceValues(func() (*zip.Reader, error) {
	archive, err := output(exec.Command("git", "-C", checkout, "archive", "--format=zip", "-0", releasedCommit))
	if err != nil {
		return nil, err
	}
	return zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
})

// releasedFiles returns the release's source tree. Without git history, the test fails in CI and is skipped elsewhere.
func releasedFiles(t *testing.T) *zip.Reader {
	t.Helper()
	files, err := readHistory()
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("the release is not in this checkout's history: %v", err)
	}
	if err != nil {
		t.Fatalf("the release is not in this checkout's history; run `git fetch --unshallow`: %v", err)
	}
	return files
}

// building lets one test at a time build a program, so that each is built once.
var building sync.Mutex

// programs returns the paths of a command as it was released, and as it is today.
func programs(t *testing.T, name string) (released, today string) {
	t.Helper()
	files := releasedFiles(t)
	building.Lock()
	defer building.Unlock()

	cache, err := os.UserCacheDir()
	check(t, err)
	// A release never changes, so its programs are kept between runs.
	released = filepath.Join(cache, "hushgram-released", releasedCommit, name)
	if _, err := os.Stat(released); errors.Is(err, os.ErrNotExist) {
		check(t, buildReleased(files, name, released))
	}
	today = filepath.Join(todayDir, name)
	check(t, runGo(checkout, "build", "-ldflags=-s -w", "-o", today, "./cmd/"+name))
	return released, today
}

// buildReleased moves the program to path only once it is whole, since other runs share the cache.
func buildReleased(files *zip.Reader, name, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	source, err := os.MkdirTemp(filepath.Dir(path), "source-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(source)
	if err := os.CopyFS(source, files); err != nil {
		return err
	}
	if err := runGo(source, "build", "-ldflags=-s -w", "-o", name, "./cmd/"+name); err != nil {
		return err
	}
	return os.Rename(filepath.Join(source, name), path)
}
