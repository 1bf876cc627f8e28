package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hushgram/hushgram/internal/yamllimit"
)

const (
	formatVersion = 1
	maxFileBytes  = 4 << 20
)

// Source is the file that a data set or a query came from.
type Source struct {
	Path string
	root *yaml.Node
}

// A Place is a field of a file, as a path of names and list positions.
type Place struct {
	source Source
	path   []string
}

// At names a field of the file.
func (s Source) At(path ...string) Place { return Place{s, path} }

// At names a field below this one.
func (p Place) At(path ...string) Place { return Place{p.source, slices.Concat(p.path, path)} }

// Errorf reports a fault with the file, the field, and the line of the field or
// of its nearest parent that is present.
func (p Place) Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if len(p.path) == 0 {
		return fmt.Errorf("%s: %w", p.source.Path, err)
	}
	node, line, field := p.source.root, 1, ""
	for _, step := range p.path {
		if _, err := strconv.Atoi(step); err == nil {
			field += "[" + step + "]"
		} else {
			field += "." + step
		}
		var start int
		if node, start = child(node, step); node != nil {
			line = start
		}
	}
	return fmt.Errorf("%s:%d: %s: %w", p.source.Path, line, strings.TrimPrefix(field, "."), err)
}

func child(node *yaml.Node, step string) (found *yaml.Node, line int) {
	if node == nil {
		return nil, 0
	}
	for i, item := range node.Content {
		if node.Kind == yaml.SequenceNode && step == strconv.Itoa(i) {
			return item, item.Line
		}
		if node.Kind == yaml.MappingNode && i%2 == 0 && item.Value == step {
			return node.Content[i+1], item.Line
		}
	}
	return nil, 0
}

// node is the field as it was written, or nil.
func (p Place) node() *yaml.Node {
	node := p.source.root
	for _, step := range p.path {
		node, _ = child(node, step)
	}
	return node
}

// load fills into from a file, and refuses fields that it does not have.
func load[File Dataset | Query](path string, into *File) (Source, error) {
	file, err := os.Open(path)
	if err != nil {
		return Source{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return Source{}, err
	}
	if len(text) > maxFileBytes {
		return Source{}, fmt.Errorf("%s is larger than %d MiB; check that it is the YAML file, and shorten its lists", path, maxFileBytes>>20)
	}
	source := Source{Path: path}
	if err := source.parse(text); err != nil {
		return source, err
	}
	if err := yamllimit.CheckTree(path, source.root); err != nil {
		return source, err
	}
	if key := repeatedKey(source.root); key != nil {
		return source, fmt.Errorf("%s:%d: mapping key %.70q already defined; remove one", path, key.Line, key.Value)
	}
	if node := source.At("version").node(); node != nil && node.Value != strconv.Itoa(formatVersion) {
		return source, source.At("version").Errorf("is %q, and this program reads version %d; upgrade hushgram-query", node.Value, formatVersion)
	}
	strict := yaml.NewDecoder(bytes.NewReader(text))
	strict.KnownFields(true)
	return source, source.explain(strict.Decode(into))
}

// repeatedKey finds the first key that a mapping has twice. The library would write an error for
// every pair of them.
func repeatedKey(node *yaml.Node) *yaml.Node {
	seen := map[string]bool{}
	for i, item := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if seen[item.Value] {
				return item
			}
			seen[item.Value] = true
		}
		if key := repeatedKey(item); key != nil {
			return key
		}
	}
	return nil
}

func (s *Source) parse(text []byte) error {
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && s.root != nil:
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%s is empty; see hushgram-query --help for an example", s.Path)
		case err != nil:
			return s.explain(err)
		case s.root == nil && document.Content[0].Kind != yaml.MappingNode:
			return fmt.Errorf("%s does not start with fields, each as `name: value`; check that it is the YAML file", s.Path)
		case s.root == nil:
			s.root = document.Content[0]
		case document.Content[0].Tag != "!!null":
			return fmt.Errorf("%s:%d: a second document starts here; move it to a file of its own", s.Path, document.Line)
		}
	}
}

// rewordings put the library's messages, which name Go types, in the file's terms.
var rewordings = []struct {
	pattern *regexp.Regexp
	wording string
}{
	{regexp.MustCompile(`field (.*) not found in type .*`), "unknown field $1; check its spelling and indentation against --help"},
	{regexp.MustCompile(`cannot unmarshal \S+ (.*)into float64`), "${1}is not a number; write one such as 0.5, without quotes"},
	{regexp.MustCompile(`cannot unmarshal \S+ (.*)into int`), "${1}is not a whole number; write one such as 3, without quotes"},
	{regexp.MustCompile(`cannot unmarshal \S+ (.*)into bool`), "${1}is not true or false"},
	{regexp.MustCompile(`cannot unmarshal .*into \[\].*`), "expected a list, with one entry a line after a dash"},
	{regexp.MustCompile(`cannot unmarshal !!(map|seq) .*into (string|\S+(Kind|Type|Noise|Metric))$`), "expected a single value"},
	{regexp.MustCompile(`cannot unmarshal .*`), "expected fields, each as `name: value`"},
}

var (
	linePrefix          = regexp.MustCompile(`^line (\d+): `)
	unexpectedCharacter = regexp.MustCompile(`(cannot start any token|not allowed in this context|could not find expected ':')$`)
)

func (s Source) explain(err error) error {
	if err == nil {
		return nil
	}
	wrong, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		message := unexpectedCharacter.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "),
			"$0; use plain spaces rather than tabs or no-break spaces, and quote a value that holds a colon or starts with a symbol")
		return fmt.Errorf("%s is not valid YAML in UTF-8 or UTF-16: %s", s.Path, message)
	}
	message := wrong.Errors[0]
	for _, r := range rewordings {
		message = r.pattern.ReplaceAllString(message, r.wording)
	}
	return fmt.Errorf("%s:%s", s.Path, linePrefix.ReplaceAllString(message, "$1: "))
}
