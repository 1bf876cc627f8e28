// Package generate writes a project's metrics and pin as source code, so that an app that
// misspells a metric or a value fails to build.
package generate

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"go/format"
	"go/token"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/internal/usage"
)

// Languages lists what [Source] can write.
var Languages = []string{"go", "typescript", "python"}

// maxListed bounds the values that get a name each. A longer list is plain text, since it would slow every build.
const maxListed = 1000

//go:embed *.tmpl
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"goQuote": strconv.Quote, "quote": quote, "quoteAll": quoteAll,
}).ParseFS(templateFiles, "*.tmpl"))

type project struct {
	Package, Pin string
	Metrics      []metric
}

// named is a metric, a dimension or a value, with its identifiers.
type named struct {
	Name, Go, Python string
}

type metric struct {
	list
	// GoName is the constant that holds the name. Kind is the JSON type of a value, or "flags".
	GoName, Kind string
	Dimensions   []dimension
}

// list is a metric or a dimension. It has no Values if it takes any text.
type list struct {
	named
	Values []named
}

type dimension struct {
	list
	GoParameter string
}

var kinds = map[string]string{config.TypeBoolean: "boolean", config.TypeNumber: "number", config.TypeMean: "number", config.TypeSet: "flags"}

// Source writes one file. goPackage names its package if the language is Go.
func Source(language, goPackage string, versions []*config.Version) ([]byte, error) {
	chosen := templates.Lookup(language + ".tmpl")
	if chosen == nil {
		return nil, fmt.Errorf("the language is %.20q; use one of %s", language, strings.Join(Languages, ", "))
	}
	if !token.IsIdentifier(goPackage) {
		return nil, fmt.Errorf("%.70q cannot name a Go package; use a word such as metrics", goPackage)
	}
	pin, err := json.Marshal(policy.NewPin(versions))
	if err != nil {
		return nil, err
	}
	p := project{Package: goPackage, Pin: string(pin)}
	goNames, pythonNames := newScope("Pin"), newScope()
	for _, v := range versions {
		// The SDK reports these by itself.
		if !slices.ContainsFunc(usage.Periodics, func(m usage.Periodic) bool { return m.Name == v.Name }) {
			p.Metrics = append(p.Metrics, newMetric(v, goNames, pythonNames))
		}
	}
	var source bytes.Buffer
	if err := chosen.Execute(&source, p); err != nil {
		return nil, err
	}
	if language == "go" {
		return format.Source(source.Bytes())
	}
	return source.Bytes(), nil
}

func newMetric(v *config.Version, goNames, pythonNames scope) metric {
	m := metric{Kind: kinds[v.Type]}
	if m.Kind == "" {
		m.Kind = "string"
	}
	m.list = newList(v.Name, "", v.Values, goNames)
	m.Python, m.GoName = pythonNames.add(snakeCase(v.Name)), goNames.add(m.Go+"Name")
	goParameters, pythonParameters := newScope(goReserved...), newScope(pythonReserved...)
	for _, declared := range v.Dimensions {
		if declared.Public {
			continue // The app gives its value once, among the options.
		}
		d := dimension{list: newList(declared.Name, m.Go, declared.Values, goNames)}
		d.Python, d.GoParameter = pythonParameters.add(snakeCase(declared.Name)), goParameters.add("by"+camelCase(declared.Name))
		m.Dimensions = append(m.Dimensions, d)
	}
	return m
}

func newList(name, goPrefix string, values []string, goNames scope) list {
	l := list{named: named{Name: name, Go: goNames.addExported(goPrefix + camelCase(name))}}
	if len(values) > maxListed {
		return l
	}
	for _, value := range values {
		l.Values = append(l.Values, named{Name: value, Go: goNames.add(l.Go + camelCase(value))})
	}
	return l
}

// quote writes text as JSON, which is also a string in TypeScript and Python.
func quote(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}

func quoteAll(separator string, values []named) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = quote(value.Name)
	}
	return strings.Join(quoted, separator)
}
