package yamlfile

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// The YAML library builds a node of some 200 bytes for an entry that takes two bytes to write, and
// an alias repeats any number of nodes. These limits keep a small file from using much memory.
const (
	// maxEntries bounds the entries that a file writes out, and also those that its aliases add.
	maxEntries = 4_000_000
	// maxAliasedBytes bounds the text that aliases add.
	maxAliasedBytes = 64 << 20
	maxDepth        = 64
	// The library compares every two keys of a mapping.
	maxKeys = 10_000
)

// ErrTooManyEntries lets a caller say where long lists can go instead.
var ErrTooManyEntries = fmt.Errorf("more than %d entries", maxEntries)

// checkText refuses a text with more than maxEntries entries and comments. It counts the
// punctuation that can start one, also within quotes, so the count is never too low. The text may
// be UTF-8 or UTF-16.
func checkText(path string, text []byte) error {
	entries := 0
	for i, b := range text {
		switch b {
		case ',', '[', '{', '#':
			entries++
		case '-', ':', '?':
			// These start an entry only before white space, which need not be ASCII.
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] >= 0x80 {
				entries++
			}
		}
	}
	if entries > maxEntries {
		return fmt.Errorf("%s has %w", path, ErrTooManyEntries)
	}
	return nil
}

// checkTree refuses a parsed document that nests too deeply, has too many fields in one mapping, or
// grows too much through its aliases. It visits each node once.
func checkTree(path string, root *yaml.Node) error {
	walk := treeWalk{path: path, anchors: map[*yaml.Node]size{}}
	_, err := walk.measure(root, 1)
	return err
}

// size describes a node with its aliases written out.
type size struct{ nodes, bytes, depth int }

func (s *size) add(child size) {
	s.nodes += child.nodes
	s.bytes += child.bytes
	s.depth = max(s.depth, child.depth+1)
}

type treeWalk struct {
	path string
	// anchors holds the anchored nodes that have been measured to their end.
	anchors map[*yaml.Node]size
	// aliased is the sum of what the aliases so far stand for.
	aliased size
}

func (w *treeWalk) errorf(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", w.path, n.Line, fmt.Sprintf(format, args...))
}

func (w *treeWalk) measure(n *yaml.Node, depth int) (size, error) {
	total := size{nodes: 1, bytes: len(n.Value), depth: 1}
	if n.Kind == yaml.AliasNode {
		var measured bool
		total, measured = w.anchors[n.Alias]
		if !measured {
			return total, w.errorf(n, "the alias *%.70s is inside its own anchor, or in another document; write the fields out", n.Value)
		}
		w.aliased.add(total)
	}
	switch {
	case w.aliased.nodes > maxEntries || w.aliased.bytes > maxAliasedBytes:
		return total, w.errorf(n, "aliases add more than %d entries or %d MiB; use fewer aliases", maxEntries, maxAliasedBytes>>20)
	case depth+total.depth-1 > maxDepth:
		return total, w.errorf(n, "entries nest more than %d deep; check the brackets, indentation and aliases", maxDepth)
	case n.Kind == yaml.MappingNode && len(n.Content) > 2*maxKeys:
		return total, w.errorf(n, "there are more than %d fields in one place; write a list as [a, b]", maxKeys)
	}
	for _, child := range n.Content {
		childSize, err := w.measure(child, depth+1)
		if err != nil {
			return total, err
		}
		total.add(childSize)
	}
	if n.Anchor != "" {
		w.anchors[n] = total
	}
	return total, nil
}
