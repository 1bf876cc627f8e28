package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/internal/projectfile"
	"github.com/hushgram/hushgram/internal/system"
)

// project is a command's folder and settings. Flags and variables override hushgram.yaml.
type project struct {
	dir, file string
	flags     *pflag.FlagSet
	// given holds the settings from flags and variables.
	given config.Settings
}

// addProject adds --dir, --config and a flag for each setting. Help lists only some of them.
func addProject(cmd *cobra.Command, shownInHelp func(flag string) bool) *project {
	p := addProjectFile(cmd)
	for field, value := range reflect.ValueOf(&p.given).Elem().Fields() {
		name, help := flagName(field), field.Tag.Get("help")
		switch target := value.Addr().Interface().(type) {
		case *string:
			p.flags.StringVar(target, name, "", help)
		case *[]string:
			p.flags.StringSliceVar(target, name, nil, help)
		case *bool:
			p.flags.BoolVar(target, name, false, help)
		case *int:
			p.flags.IntVar(target, name, 0, help)
		case *time.Duration:
			p.flags.Var(durationFlag(target), name, help)
		default:
			panic("the setting " + field.Name + " has a type that no flag reads")
		}
		p.flags.Lookup(name).Hidden = !shownInHelp(name)
	}
	return p
}

func flagName(setting reflect.StructField) string {
	key, _, _ := strings.Cut(setting.Tag.Get("yaml"), ",")
	return strings.ReplaceAll(key, "_", "-")
}

// addProjectFile adds only the flags that find the project.
func addProjectFile(cmd *cobra.Command) *project {
	p := &project{flags: cmd.Flags()}
	p.flags.StringVarP(&p.dir, "dir", "C", "", "the project's `folder` (default: that of --config, or the current one)")
	p.flags.StringVar(&p.file, "config", "", "the project's `file` (default: "+system.ProjectFile+" in its folder)")
	cobra.CheckErr(errors.Join(cmd.MarkFlagDirname("dir"), cmd.MarkFlagFilename("config", "yaml", "yml")))
	return p
}

func only(flags ...string) func(string) bool {
	return func(flag string) bool { return slices.Contains(flags, flag) }
}

func allBut(flags ...string) func(string) bool {
	return func(flag string) bool { return !slices.Contains(flags, flag) }
}

// The settings of a command that only talks to the core, or to the edge.
var (
	coreClient = only("core-url", "tls-ca")
	edgeClient = only("edge-url", "tls-ca")
)

func (p *project) path() string { return cmp.Or(p.file, filepath.Join(p.dir, system.ProjectFile)) }

func (p *project) folder() string { return cmp.Or(p.dir, filepath.Dir(p.path())) }

// open reads the project. The file is nil if there is none, as on a machine with only one party's folder.
func (p *project) open() (system.Home, *projectfile.Project, error) {
	return p.openWith(projectfile.Load)
}

func (p *project) openWith(load func(path string) (*projectfile.Project, error)) (system.Home, *projectfile.Project, error) {
	home := system.Home{Accounts: deploy.Accounts(), Dir: p.folder()}
	file, err := load(p.path())
	pathErr, ok := errors.AsType[*fs.PathError](err)
	missing := ok && pathErr.Path == p.path() && errors.Is(err, fs.ErrNotExist)
	if err == nil {
		home.Settings, home.AppCaps = file.Settings, file.Caps
	} else if p.file != "" || !missing {
		return home, nil, err
	}
	given := reflect.ValueOf(p.given)
	for field, value := range reflect.ValueOf(&home.Settings).Elem().Fields() {
		if p.flags.Changed(flagName(field)) {
			value.Set(given.FieldByIndex(field.Index))
		}
	}
	return home, file, home.Settings.Check()
}

// home is for commands that can do without hushgram.yaml.
func (p *project) home() (system.Home, error) {
	home, _, err := p.openWith(projectfile.LoadWithoutLists)
	return home, err
}

// declared is a project with its metrics, as written and as compiled.
type declared struct {
	home     system.Home
	metrics  []config.Metric
	versions []*config.Version
	// caps is nil if the file does not repeat the app's caps.
	caps *policy.Caps
}

var errNoProject = errors.New("run `hushgram init`, or name the project's folder with --dir")

// declared is for commands that need hushgram.yaml.
func (p *project) declared() (declared, error) {
	home, file, err := p.open()
	switch {
	case err != nil:
		return declared{}, err
	case file == nil:
		return declared{}, fmt.Errorf("there is no %s; %w", p.path(), errNoProject)
	case len(file.Metrics) == 0:
		return declared{}, fmt.Errorf("%s declares no metric; add one under `metrics:`", p.path())
	}
	versions, err := file.Versions()
	return declared{home, file.Metrics, versions, file.Caps}, err
}

// completeMetric offers the names in hushgram.yaml as a command's first argument.
func (p *project) completeMetric(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if _, file, _ := p.openWith(projectfile.LoadWithoutLists); file != nil && len(args) == 0 {
		for _, metric := range file.Metrics {
			names = append(names, metric.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
