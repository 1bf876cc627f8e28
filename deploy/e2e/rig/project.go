package rig

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/projectfile"
	"github.com/hushgram/hushgram/internal/system"
)

// Project is a folder as `hushgram init` makes it. Rigs that share one accept the same sealed reports.
type Project struct {
	// Versions are the metrics, in the order given.
	Versions []*config.Version
	// Key is what reports are sealed to.
	Key config.PublicKey

	dir string
}

// NewProject writes keys, credentials and the metrics into an empty folder, which the caller removes.
func NewProject(dir string, metrics ...config.Metric) (*Project, error) {
	home := system.Home{Dir: dir}
	text, err := projectText(metrics)
	if err != nil {
		return nil, err
	}
	var defaultKEM config.KEM
	if err := errors.Join(os.WriteFile(home.Path(system.ProjectFile), text, 0o600), system.Init(dir, defaultKEM)); err != nil {
		return nil, err
	}
	loaded, err := projectfile.Load(home.Path(system.ProjectFile))
	if err != nil {
		return nil, err
	}
	versions, err := loaded.Versions()
	if err != nil {
		return nil, err
	}
	keys, err := keystore.LoadKeys(home.Path(system.CollectorKeys))
	if err != nil {
		return nil, err
	}
	return &Project{Versions: versions, Key: keys[0].Public(), dir: dir}, nil
}

// projectText leaves out zero fields, which a project file would refuse.
func projectText(metrics []config.Metric) ([]byte, error) {
	entries := make([]map[string]any, len(metrics))
	for i, metric := range metrics {
		entries[i] = map[string]any{}
		for field, value := range reflect.ValueOf(metric).Fields() {
			if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); !value.IsZero() {
				entries[i][key] = value.Interface()
			}
		}
	}
	return yaml.Marshal(map[string][]map[string]any{"metrics": entries})
}

// share puts some of the project's files in a process's folder, which then holds no others.
func (p *Project) share(dir string, names ...string) error {
	for _, name := range names {
		if err := os.Symlink(filepath.Join(p.dir, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
