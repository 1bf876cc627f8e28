//go:build unix

package released

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")

// TestReleasedDocsStillBuild compiles the whole programs in the release's docs as they stand.
// testdata/names.go has the fragments, and the names that the docs give in prose and tables.
func TestReleasedDocsStillBuild(t *testing.T) {
	t.Parallel()
	files, module := releasedFiles(t), t.TempDir()
	found := 0
	for _, file := range files.File {
		if !strings.HasSuffix(file.Name, ".md") {
			continue
		}
		page, err := fs.ReadFile(files, file.Name)
		check(t, err)
		for i, block := range goBlock.FindAllStringSubmatch(string(page), -1) {
			if strings.Contains(block[1], "package main\n") {
				found++
				writeProgram(t, filepath.Join(module, fmt.Sprintf("%s-%d", strings.TrimSuffix(file.Name, ".md"), i)), block[1])
			}
		}
	}
	if found != 4 {
		t.Fatalf("found %d programs in the release's docs, want 4", found)
	}
	names, err := os.ReadFile("testdata/names.go")
	check(t, err)
	writeFile(t, filepath.Join(module, "names", "names.go"), string(names))

	check(t, runGo(module, "mod", "init", "example.com/app"))
	// The module of the system tests supplies the MQTT client that one guide uses.
	check(t, runGo(module, "work", "init", ".", checkout, filepath.Join(checkout, "deploy", "e2e")))
	check(t, runGo(module, "build", "-ldflags=-s -w", "./..."))
}

// writeProgram adds what the docs leave to the reader: the files to embed and, in one guide, main.
func writeProgram(t *testing.T, dir, source string) {
	if !strings.Contains(source, "\nfunc main()") {
		source += "\nfunc main() {}\n"
	}
	writeFile(t, filepath.Join(dir, "main.go"), source)
	writeFile(t, filepath.Join(dir, "device", "device.token"), "token")
	writeFile(t, filepath.Join(dir, "device", "signer.pub"), "signer")
}
