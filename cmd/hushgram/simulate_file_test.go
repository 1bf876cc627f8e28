package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSimulateNamesTheEncodingFlag(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users.csv")
	if err := os.WriteFile(path, []byte("os\ncaf\xe9\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := new(simulate).prepare(path); !strings.Contains(fmt.Sprint(err), "--encoding windows-1252") {
		t.Errorf("got %v", err)
	}
}
