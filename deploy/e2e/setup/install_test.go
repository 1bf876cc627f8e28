//go:build unix

package setup

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
)

// programs maps a name to the shell script that stands in for it. An empty script means that it is missing.
type programs map[string]string

var complete = programs{
	"cc": "true", "c++": "true", "python3": "true", "npm": "true", "id": "echo 0",
	"node": "echo v20.12.0", "redis-server": "echo Redis server v=7.0.15 sha=0",
}

// installs stands in for a package manager that copies these programs from the complete set.
func installs(names string) string {
	return `echo "${0##*/} $*"; for name in ` + names + `; do cp "$COMPLETE/$name" "$BIN"; done`
}

func (p programs) write(t *testing.T) (dir string) {
	dir = t.TempDir()
	for name, script := range p {
		if script != "" {
			testbed.Check(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
		}
	}
	return dir
}

// install runs the script on a machine that differs from the complete one by these programs. Its
// PATH has no real package manager.
func install(t *testing.T, changes programs) (output string, err error) {
	machine := maps.Clone(complete)
	maps.Copy(machine, changes)
	bin := machine.write(t)
	for _, name := range []string{"cp", "env", "grep", "mkdir", "rm"} {
		testbed.Check(t, os.Symlink(testbed.Program(t, name), filepath.Join(bin, name)))
	}
	node := filepath.Join(t.TempDir(), "node")
	script := exec.CommandContext(t.Context(), "/bin/sh", "install.sh", node)
	script.Env = []string{"PATH=" + bin, "BIN=" + bin, "NODE_DIR=" + node, "COMPLETE=" + complete.write(t)}
	printed, err := script.CombinedOutput()
	return string(printed), err
}

func TestInstallsOnlyWhatIsMissing(t *testing.T) {
	const oldNode = "echo v20.11.1"
	for name, machine := range map[string]struct {
		programs
		want string
	}{
		"nothing":      {programs{"apt-get": installs(""), "node": "echo v22.1.0"}, ""},
		"venv":         {programs{"apt-get": installs("python3"), "python3": "false"}, "--no-remove python3-venv\n"},
		"Redis":        {programs{"dnf": installs("redis-server"), "redis-server": ""}, "dnf install -y redis\n"},
		"old Redis":    {programs{"brew": installs("redis-server"), "redis-server": "echo Redis server v=6.0.16"}, "brew install redis\n"},
		"as a user":    {programs{"dnf": installs("c++"), "c++": "", "id": "echo 1000", "sudo": `printf 'sudo '; "$@"`}, "sudo dnf install -y gcc gcc-c++\n"},
		"Node and npm": {programs{"apt-get": installs("node npm"), "node": "", "npm": ""}, "nodejs (>= 20.12), npm\n"},
		"Node from conda": {programs{
			"node": oldNode, "apt-get": installs(""), "conda": `mkdir -p "$NODE_DIR/bin"; BIN=$NODE_DIR/bin; ` + installs("node"),
		}, "conda-forge nodejs=20\n"},
	} {
		t.Run(name, func(t *testing.T) {
			output, err := install(t, machine.programs)
			if err != nil || !strings.HasSuffix(output, machine.want) || (machine.want == "" && output != "") {
				t.Errorf("got %v and %q, want success after %q", err, output, machine.want)
			}
		})
	}
}

func TestNamesAllThatCannotBeInstalled(t *testing.T) {
	output, err := install(t, programs{"node": "echo v18.20.4", "redis-server": "", "apt-get": "false"})
	if want := "run this again:\n  Redis 7 or later\n  Node 20.12 or later, with npm\n"; err == nil || !strings.HasSuffix(output, want) {
		t.Errorf("got %v and %q, want a failure that ends in %q", err, output, want)
	}
}
