package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
)

type programs struct{ hushgram, nats string }

// Shipped locates a file of the repository's deploy folder.
func Shipped(path ...string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "..", "..", filepath.Join(path...))
}

// findPrograms takes hushgram and nats-server from HUSHGRAM_BIN_DIR, or else builds them in
// the user's cache, where Go leaves a program alone if it is up to date.
var findPrograms = sync.OnceValues(func() (programs, error) {
	dir := os.Getenv("HUSHGRAM_BIN_DIR")
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return programs{}, err
		}
		dir = filepath.Join(cache, "hushgram-rig")
		// The root module pins the server's version.
		build := exec.Command("go", "build", "-buildvcs=false", "-o", dir+string(filepath.Separator), "./cmd/hushgram", "github.com/nats-io/nats-server/v2")
		build.Dir = Shipped("..")
		if output, err := build.CombinedOutput(); err != nil {
			return programs{}, fmt.Errorf("build hushgram and nats-server: %w\n%s", err, output)
		}
	}
	dir, err := filepath.Abs(dir)
	return programs{hushgram: filepath.Join(dir, "hushgram"), nats: filepath.Join(dir, "nats-server")}, err
})

// Build prepares the programs, which [Start] otherwise does on its first call.
func Build() error {
	_, err := findPrograms()
	return err
}

// ProgramDir builds the programs like [Build], and returns their folder.
func ProgramDir() (string, error) {
	found, err := findPrograms()
	return filepath.Dir(found.hushgram), err
}
