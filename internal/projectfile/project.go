// Package projectfile reads hushgram.yaml: the settings, the metrics and the lists that they name.
package projectfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/audit"
	"github.com/hushgram/hushgram/internal/calendar"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/internal/textfile"
	"github.com/hushgram/hushgram/internal/usage"
	"github.com/hushgram/hushgram/internal/yamlfile"
)

// MaxProjectBytes bounds hushgram.yaml.
const MaxProjectBytes = 16 << 20

// Project is the content of hushgram.yaml.
type Project struct {
	Metrics  []config.Metric
	Settings config.Settings
	Audit    audit.Limits
	// Caps repeats the caps that the app sets. It is nil if the file has none.
	Caps *policy.Caps
	// Dir is the file's folder, where relative paths start.
	Dir string
	// ListFiles are the paths of the files of values and candidates.
	ListFiles []string

	source source
}

type projectFile struct {
	Metrics      []metricEntry   `yaml:"metrics"`
	UsageMetrics bool            `yaml:"usage_metrics"`
	Caps         *policy.Caps    `yaml:"caps"`
	Settings     config.Settings `yaml:",inline"`
	Audit        audit.Limits    `yaml:"audit"`
}

type metricEntry struct {
	Metric config.Metric `yaml:",inline"`
	// Window hides the metric's own field, because it may also name a unit of the calendar.
	Window         string `yaml:"window"`
	ValuesFile     string `yaml:"values_file"`
	CandidatesFile string `yaml:"candidates_file"`
}

// Load reads a project file and the lists that it names, and refuses unknown fields. The metrics
// are checked by [Project.Versions]. Errors of both name the file, the line and the field.
func Load(path string) (*Project, error) { return load(path, table.ReadList) }

// LoadWithoutLists is Load for commands that compile no metric. It leaves the files of values and candidates unread.
func LoadWithoutLists(path string) (*Project, error) {
	return load(path, func(string) ([]string, error) { return nil, nil })
}

type listReader func(path string) ([]string, error)

func load(path string, readList listReader) (*Project, error) {
	data, err := textfile.ReadFile(path, MaxProjectBytes)
	if errors.As(err, new(*textfile.TooLargeError)) {
		err = fmt.Errorf("%w; move long lists to a values_file", err)
	}
	if err != nil {
		return nil, err
	}
	file, src, err := parseProject(path, data)
	if err != nil {
		return nil, err
	}
	if file.Caps != nil && !file.Caps.WithDefaults().Valid() {
		return nil, src.errorf("caps", "each must be above 0; leave one out for its default")
	}
	p := &Project{Settings: file.Settings, Caps: file.Caps, Audit: file.Audit, Dir: filepath.Dir(path), source: src}
	listed := 0
	for i, entry := range file.Metrics {
		m, err := p.complete(metricField(i), entry, readList)
		if err != nil {
			return nil, err
		}
		if file.UsageMetrics && entry.ValuesFile == "" {
			m = usage.Complete(m)
			// A written ε of 0 must be refused, and not taken for one that was left out.
			if src.lines[metricField(i)+".epsilon"] != 0 {
				m.Epsilon = entry.Metric.Epsilon
			}
		}
		// Any number of metrics can name one large file, so the total is checked as it grows.
		listed += listBytes(m)
		if listed > config.MaxManifestBytes {
			return nil, src.errorf(metricField(i), "the lists up to here take more than the %d MiB of a manifest; use fewer or shorter values", config.MaxManifestBytes>>20)
		}
		p.Metrics = append(p.Metrics, m)
	}
	if file.UsageMetrics {
		p.addUsageMetrics()
	}
	return p, nil
}

// addUsageMetrics adds the ready-made metrics, except those that the project declares in its own way.
func (p *Project) addUsageMetrics() {
	for _, m := range usage.Metrics() {
		if !slices.ContainsFunc(p.Metrics, func(declared config.Metric) bool { return declared.Name == m.Name }) {
			p.Metrics = append(p.Metrics, m)
		}
	}
}

// SetWindow reads a metric's window: day, week, month, or a length of time.
func SetWindow(m *config.Metric, text string) (err error) {
	m.Calendar = strings.ToLower(text)
	m.Window = calendar.Shortest(m.Calendar)
	if m.Window != 0 {
		return nil
	}
	m.Calendar = ""
	m.Window, err = ParseDuration(text)
	if err != nil {
		return fmt.Errorf("%w, or day, week or month", err)
	}
	return nil
}

func metricField(i int) string { return fmt.Sprintf("metrics[%d]", i) }

// listBytes is the least that a metric's lists take in a manifest.
func listBytes(m config.Metric) (total int) {
	for _, list := range [][]string{m.Values, m.Candidates} {
		for _, value := range list {
			total += len(value) + len(`"",`)
		}
	}
	return total
}

func parseProject(path string, data []byte) (file projectFile, src source, err error) {
	src = source{path: path, lines: map[string]int{}, entryLines: map[string][]int{}}
	root, err := yamlfile.Parse(path, data)
	if errors.Is(err, yamlfile.ErrTooManyEntries) {
		err = fmt.Errorf("%w; move long lists to a values_file", err)
	}
	if err != nil || root == nil {
		return file, src, err
	}
	err = (&nodeDecoder{src}).decode(root, reflect.ValueOf(&file).Elem(), "")
	return file, src, err
}

// complete reads the files that an entry names. It refuses an explicit 0 in the fields where Go code
// uses 0 to ask for the default.
func (p *Project) complete(field string, entry metricEntry, readList listReader) (config.Metric, error) {
	m := withLowerKeywords(entry.Metric)
	if p.source.lines[field+".window"] != 0 {
		if err := SetWindow(&m, entry.Window); err != nil {
			return m, p.source.errorf(field+".window", "%w", err)
		}
	}
	for _, list := range []struct {
		name, file string
		values     *[]string
	}{{"values", entry.ValuesFile, &m.Values}, {"candidates", entry.CandidatesFile, &m.Candidates}} {
		if list.file == "" {
			continue
		}
		at := field + "." + list.name + "_file"
		if len(*list.values) > 0 {
			return m, p.source.errorf(at, "%s are listed too; keep one of the two", list.name)
		}
		if !filepath.IsAbs(list.file) {
			list.file = filepath.Join(p.Dir, list.file)
		}
		p.ListFiles = append(p.ListFiles, list.file)
		values, err := readList(list.file)
		if err != nil {
			return m, p.source.errorf(at, "%w", err)
		}
		*list.values = values
	}
	for _, number := range []struct {
		name string
		zero bool
	}{
		{"window", m.Window == 0}, {"late", m.Late == 0}, {"min_batch", m.MinBatch == 0}, {"shards", m.Shards == 0},
		{"min_crowd", m.MinCrowd == 0}, {"max_bytes", m.MaxBytes == 0}, {"max_flags", m.MaxFlags == 0}, {"epsilon_inf", m.EpsilonInf == 0},
		{"sample", m.Sample == 0}, {"fragments", m.Fragments == 0},
	} {
		if at := field + "." + number.name; number.zero && p.source.lines[at] != 0 {
			return m, p.source.errorf(at, "must be above 0; leave the field out for its default")
		}
	}
	if m.Closed && m.Default == "" && m.Type != config.TypeBoolean {
		return m, p.source.errorf(field+".closed", "needs a default for other values, or a device's silence would reveal them")
	}
	return m, nil
}

// Versions compiles the metrics, in order.
func (p *Project) Versions() ([]*config.Version, error) {
	versions := make([]*config.Version, len(p.Metrics))
	names := make(map[string]bool, len(p.Metrics))
	for i, m := range p.Metrics {
		var err error
		if names[m.Name] {
			err = &config.FieldError{Field: "name", Err: fmt.Errorf("%q is declared twice; rename or remove one", m.Name)}
		} else {
			versions[i], err = config.Compile(m)
		}
		if fault, ok := errors.AsType[*config.FieldError](err); ok {
			return nil, p.source.errorf(metricField(i)+"."+fault.Field, "%w", fault.Err)
		}
		if err != nil {
			return nil, p.source.errorf(metricField(i), "%w", errors.Unwrap(err))
		}
		names[m.Name] = true
	}
	return versions, nil
}

// withLowerKeywords lets a person write `type: STRING` or `mechanism: LOLOHA`.
func withLowerKeywords(m config.Metric) config.Metric {
	m.Type, m.Mechanism, m.Release = strings.ToLower(m.Type), strings.ToLower(m.Mechanism), strings.ToLower(m.Release)
	if m.Buckets != nil {
		buckets := *m.Buckets
		buckets.Scale = strings.ToLower(buckets.Scale)
		m.Buckets = &buckets
	}
	return m
}
