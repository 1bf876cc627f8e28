package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hushgram/hushgram/internal/textfile"
	"github.com/hushgram/hushgram/internal/yamlfile"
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
		node, start = child(node, step)
		line = cmp.Or(start, line)
	}
	return fmt.Errorf("%s:%d: %s: %w", p.source.Path, line, strings.TrimPrefix(field, "."), err)
}

// Wrap is [Place.Errorf] for an error that may be nil.
func (p Place) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return p.Errorf("%w", err)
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

// load fills into and its Source from a file, and refuses unknown fields.
func load[File Dataset | Query](path string, into *File, s *Source) error {
	s.Path = path
	text, err := textfile.ReadFile(path, maxFileBytes)
	if errors.As(err, new(*textfile.TooLargeError)) {
		err = fmt.Errorf("%w; check that it is the YAML file, and shorten its lists", err)
	}
	if err != nil {
		return err
	}
	s.root, err = yamlfile.Parse(path, text)
	switch {
	case err != nil:
		return err
	case s.root == nil:
		return fmt.Errorf("%s is empty; see hushgram-query --help for an example", path)
	case s.root.Kind != yaml.MappingNode:
		return fmt.Errorf("%s does not start with fields, each as `name: value`; check that it is the YAML file", path)
	}
	if node := s.At("version").node(); node != nil && node.Value != strconv.Itoa(formatVersion) {
		return s.At("version").Errorf("is %q, and this program reads version %d; upgrade hushgram-query", node.Value, formatVersion)
	}
	return yamlfile.Decode(path, text, s.root, into)
}
