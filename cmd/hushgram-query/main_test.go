//go:build cgo

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"hushgram-query": main})
}

// writeBattery writes a table in which one country has a single device, and the
// name of another would steer a terminal and run in a spreadsheet.
func writeBattery(folder string) error {
	var rows strings.Builder
	rows.WriteString("device_id,country,os,minutes,watts,samples,on_ac,on_battery\n0,Atlantis,linux,5,5,5,5,5\n")
	for i := 1; i <= 6000; i++ {
		fmt.Fprintf(&rows, "%d,%s,linux,%d,9,2,3,1\n", i, []string{"DE", "NO", "=1+1\x1b[2J"}[i%3], 100+i%50)
	}
	return os.WriteFile(filepath.Join(folder, "battery.csv"), []byte(rows.String()), 0o600)
}

// helpBlocks returns the indented examples in a help text.
func helpBlocks(help string) (blocks []string) {
	for paragraph := range strings.SplitSeq(help, "\n\n") {
		if strings.HasPrefix(paragraph, "  ") {
			blocks = append(blocks, paragraph)
		}
	}
	return blocks
}

// setUp writes the files that the help shows, so that the scripts test them too.
func setUp(folder string) error {
	root := helpBlocks(newRoot().Long)
	problem := writeBattery(folder)
	for name, text := range map[string]string{
		"dataset.yaml": root[0], "by-country.yaml": root[1], "everything.yaml": helpBlocks(new(app).releaseCommand().Long)[0],
		"every-field.yaml": helpBlocks(datasetHelp)[0],
	} {
		problem = errors.Join(problem, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	return problem
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		return setUp(env.WorkDir)
	}})
}

// together starts one process for each query at once.
func together(t *testing.T, queries []string) (answers map[string]int, refused int) {
	folder, outputs, codes := t.TempDir(), make([][]byte, len(queries)), make([]int, len(queries))
	if err := setUp(folder); err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	for i, text := range queries {
		path := filepath.Join(folder, fmt.Sprint(i, ".yaml"))
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		running.Go(func() {
			cmd := exec.Command("hushgram-query", "release", path, "--format", "csv")
			cmd.Dir = folder
			outputs[i], _ = cmd.Output()
			codes[i] = cmd.ProcessState.ExitCode()
		})
	}
	running.Wait()
	answers = map[string]int{}
	for i, code := range codes {
		if code == 0 {
			answers[string(outputs[i])]++
			continue
		}
		refused++
		if code != exitOverBudget || len(outputs[i]) > 0 {
			t.Errorf("a process exited with %d and printed %q", code, outputs[i])
		}
	}
	return answers, refused
}

func TestProcessesShareOneBudget(t *testing.T) {
	var same, different []string
	for i := range 8 {
		const text = "{from: battery, epsilon: 3, columns: [{name: total, sum: minutes, min: 0, max: %d}]}"
		same, different = append(same, fmt.Sprintf(text, 600)), append(different, fmt.Sprintf(text, 600+i))
	}
	if answers, refused := together(t, same); len(answers) != 1 || refused != 0 {
		t.Errorf("one query got the answers %v, and %d refusals", answers, refused)
	}
	if answers, refused := together(t, different); len(answers) != 3 || refused != 5 {
		t.Errorf("a budget for three queries gave the answers %v, and %d refusals", answers, refused)
	}
}
