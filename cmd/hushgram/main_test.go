package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"hushgram": main}) }

func TestScripts(t *testing.T) {
	type redisKey struct{}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[redisKey{}] = env.T()
			for _, variable := range []string{"HUSHGRAM_EDGE_LISTEN", "HUSHGRAM_CORE_LISTEN", "HUSHGRAM_HEALTH_LISTEN", "SHUFFLER"} {
				env.Setenv(variable, testbed.FreeAddress(t))
			}
			for _, listener := range []string{"HTTP", "PAGE"} {
				env.Setenv("HUSHGRAM_"+listener+"_LISTEN", listenerOff)
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"ready": ready, "eventually": eventually, "repeat": repeat, "capture": capture, "resave": resave,
			"redis": func(ts *testscript.TestScript, _ bool, _ []string) {
				ts.Setenv("REDIS", testbed.Redis(ts.Value(redisKey{}).(testing.TB)))
			},
		},
	})
}

// ready waits until all of serve works. Its core answers some time before its edge does.
func ready(ts *testscript.TestScript, _ bool, _ []string) {
	await(ts, "serve is ready", func() bool {
		response, err := http.Get("http://" + ts.Getenv("HUSHGRAM_HEALTH_LISTEN") + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}

// eventually runs a command until it succeeds and its output matches a pattern.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	wanted := regexp.MustCompile(args[0])
	await(ts, "the output matches "+args[0], func() bool {
		return ts.Exec(args[1], args[2:]...) == nil && wanted.MatchString(ts.ReadFile("stdout"))
	})
}

func await(ts *testscript.TestScript, what string, holds func() bool) {
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting until %s", what)
		}
	}
}

// repeat runs a command a number of times, and each must succeed.
func repeat(ts *testscript.TestScript, _ bool, args []string) {
	times, err := strconv.Atoi(args[0])
	ts.Check(err)
	for range times {
		ts.Check(ts.Exec(args[1], args[2:]...))
	}
}

// capture sets a variable to the group of a pattern in the last output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("the output does not match %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// resave writes a file again as Windows does: with CRLF and a byte-order mark, in utf8 or utf16.
func resave(ts *testscript.TestScript, _ bool, args []string) {
	encoding := unicode.UTF8BOM
	if args[0] == "utf16" {
		encoding = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	}
	text, err := encoding.NewEncoder().String(strings.ReplaceAll(ts.ReadFile(args[1]), "\n", "\r\n"))
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(text), 0o600))
}

func allCommands(parent *cobra.Command) (commands []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		commands = append(append(commands, cmd), allCommands(cmd)...)
	}
	return commands
}

func TestEveryCommandHasExamplesWhoseFlagsParse(t *testing.T) {
	for _, cmd := range allCommands(newRoot()) {
		examples := regexp.MustCompile(`hushgram ([^>;\n]*)`).FindAllStringSubmatch(cmd.Example, -1)
		if len(examples) == 0 {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, example := range examples {
			found, args, err := newRoot().Find(strings.Fields(example[1]))
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: %v", example[0], err)
			}
		}
	}
}

func TestEveryCommandIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join("..", "..", "docs", "commands.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range allCommands(newRoot()) {
		if name := strings.TrimPrefix(cmd.CommandPath(), "hushgram "); !strings.Contains(string(manual), "`"+name) {
			t.Errorf("docs/commands.md does not name %s", name)
		}
	}
}

func TestEverySettingIsInSomeCommandsHelp(t *testing.T) {
	var help string
	for _, cmd := range allCommands(newRoot()) {
		help += cmd.Flags().FlagUsages()
	}
	for setting := range reflect.TypeFor[config.Settings]().Fields() {
		if !strings.Contains(help, "--"+flagName(setting)+" ") {
			t.Errorf("no help lists --%s", flagName(setting))
		}
	}
}

func TestSettingsComeFromFlagsThenVariablesThenTheFile(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "hushgram.yaml"), []byte("edge_url: file\ncore_url: file\nredis: file\nno_fsync: true\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]string{"DIR": dir, "EDGE_URL": "variable", "CORE_URL": "variable", "RETENTION": "2d", "DATA": "tables"} {
		t.Setenv("HUSHGRAM_"+name, value)
	}
	cmd := new(cobra.Command)
	project := addProject(cmd, only())
	if err := cmd.ParseFlags([]string{"--edge-url", "flag", "--no-fsync=false"}); err != nil {
		t.Fatal(err)
	}
	if err := applyVariables(cmd.Flags()); err != nil {
		t.Fatal(err)
	}
	home, err := project.home()
	want := config.Settings{EdgeURL: "flag", CoreURL: "variable", Redis: "file", Retention: 48 * time.Hour}
	if err != nil || !reflect.DeepEqual(home.Settings, want) {
		t.Errorf("got %+v, %v; want %+v", home.Settings, err, want)
	}
}

func TestATakenDefaultAddressGivesWayToAFreePort(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	taken, log := socket.Addr().String(), new(strings.Builder)
	byDefault, chosen := "", taken
	preferAddress(&byDefault, taken, newLog(0).Output(log))
	preferAddress(&chosen, taken, newLog(0).Output(log))
	if byDefault != "127.0.0.1:0" || chosen != taken || strings.Count(log.String(), taken+" is taken") != 1 {
		t.Errorf("the default became %s and the choice %s, with the log %s", byDefault, chosen, log)
	}
}

func FuzzCountFlag(f *testing.F) {
	for _, seed := range []string{"1", "1e6", "12,500", "1,5", "1_000", "0", "-3", "NaN", "1.5", "9e99", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var count, again int64
		if countFlag(&count).Set(text) != nil {
			return
		}
		if err := countFlag(&again).Set(fmt.Sprint(count)); err != nil || count < 1 || again != count {
			t.Errorf("%q gave %d, then %d, %v", text, count, again, err)
		}
	})
}
