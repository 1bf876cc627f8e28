// Package yamlfile parses the YAML files that users write. It bounds what a file can cost, and its
// errors name the file, the line and the cause.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// Parse returns a file's one document, or nil if the file is empty.
func Parse(path string, data []byte) (*yaml.Node, error) {
	if err := checkText(path, data); err != nil {
		return nil, err
	}
	var root *yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, nil
		case errors.Is(err, io.EOF):
			return root, checkTree(path, root)
		case err != nil:
			return nil, explainSyntax(path, data, err)
		case IsNull(document.Content[0]): // A stray --- line makes an empty document.
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second document starts here; remove the --- line, or move what follows to a file of its own", path, document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// IsNull reports whether a node is empty, or written as null or ~.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// Decode fills a struct from data that [Parse] has returned root for. It refuses unknown fields,
// which the library can do only when it reads the text again.
func Decode[T any](path string, data []byte, root *yaml.Node, into *T) error {
	if key := repeatedKey(root); key != nil {
		return fmt.Errorf("%s:%d: mapping key %.70q already defined; remove one", path, key.Line, key.Value)
	}
	documents := yaml.NewDecoder(bytes.NewReader(data))
	documents.KnownFields(true)
	var err error
	for err == nil { // Empty documents leave the struct as it is.
		err = documents.Decode(into)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	if wrongType, ok := errors.AsType[*yaml.TypeError](err); ok {
		return explainType(path, wrongType)
	}
	return explainSyntax(path, data, err)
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
