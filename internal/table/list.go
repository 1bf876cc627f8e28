package table

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// ReadList reads distinct values in the order they first appear: from a JSON array, from the
// first column of a table that does not count or number the rows, or else one a line.
func ReadList(path string) ([]string, error) {
	found := counter{maxBytes: MaxListBytes}
	err := found.addList(path)
	values := found.values()
	if err == nil && len(values) == 0 {
		err = errNoValues
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}

func (c *counter) values() (values []string) {
	for _, count := range c.counts {
		if count.Value != "" {
			values = append(values, count.Value)
		}
	}
	return values
}

var (
	// numberingHeading names a column that only counts or numbers the rows.
	numberingHeading = regexp.MustCompile(`(?i)^(|counts?|#|index|rank|row)$`)
	// commonHeading matches the words that show a line to be a header.
	commonHeading = regexp.MustCompile(`(?i)(^|[ _-])(value|name|word|label|code|id|key|title|description|comment|note|type|category|candidate)s?$`)
	// rowOfTable matches a line with several cells or a bullet, and not one such as "Paris, France".
	rowOfTable = regexp.MustCompile(`\t|[,;](\S|$)|^[-*] `)
)

const asJSON = `write one value a line, or write the list as a JSON array such as ["a", "b"]`

func isValueHeading(cell string) bool { return sameName(cell, "value") || sameName(cell, "values") }

// addFirstColumn reads a table's values. hasHeading says that a word shows its first line to be a header.
func (c *counter) addFirstColumn(r *Reader, hasHeading bool) error {
	value := max(0, slices.IndexFunc(r.Header, func(name string) bool { return !numberingHeading.MatchString(name) }))
	first, named := r.Header[value], slices.IndexFunc(r.Header, isValueHeading)
	switch {
	case len(r.sample) == 0 && filled(r.Header) > 1:
		return errors.New("it is a single line of several cells; " + asJSON)
	case slices.ContainsFunc(column(r.sample, value), func(cell string) bool { return isComment([]string{cell}) }):
		return errors.New("a row that starts with # may be a comment or a value; remove it, or " + asJSON)
	case isValueHeading(first):
	case named > value && !allNumbers(column(r.sample, named)):
		return fmt.Errorf("column %d is named value, but a list is read from the first column; move that column to the front, or rename it", named+1)
	case filled(r.Header) == 1 || r.headerIsRow() && !hasHeading:
		r.sample = slices.Insert(r.sample, 0, record{line: r.headerLine, cells: slices.Clone(r.Header)})
		r.firstName = ""
	case !hasHeading && !r.hasNumberColumn():
		return fmt.Errorf("line %d may be the header or the first value; name the first column value, in a new first line if there is no header", r.headerLine)
	}
	return c.addRows(r, value, -1)
}

// hasHeading says whether the header holds a common heading, or the file's own name.
func (r *Reader) hasHeading(path string) bool {
	stem, _, _ := strings.Cut(filepath.Base(path), ".")
	return slices.ContainsFunc(r.Header, func(name string) bool {
		return name != "" && numberingHeading.MatchString(name) || commonHeading.MatchString(name) || sameName(name, stem) || sameName(name+"s", stem)
	})
}

func (r *Reader) hasNumberColumn() bool {
	for i := range r.Header {
		if cells := column(r.sample, i); len(cells) > 0 && allNumbers(cells) {
			return true
		}
	}
	return false
}

var (
	// jsonArray matches the start of an array, and not a first value such as [none].
	jsonArray = regexp.MustCompile(`^\s*\[\s*(["'{\[\]]|[-\d.]+\s*,)`)
	// stringArray matches the start of an array that is JSON even in a file named as a table.
	stringArray = regexp.MustCompile(`^\s*\[(\s*"|[ \t]*[\r\n])`)
)

func (c *counter) addList(path string) error {
	var r Reader
	defer r.Close()
	if Extension(path) == ".xlsx" {
		if err := r.open(path, Options{}); err != nil {
			return err
		}
		return c.addFirstColumn(&r, r.hasHeading(path))
	}
	text, err := r.openText(path, "")
	if err != nil {
		return err
	}
	buffered := bufio.NewReader(text)
	start, _ := buffered.Peek(256) // An error comes again on the next read.
	switch {
	case slices.Contains([]string{".csv", ".tsv"}, Extension(path)) && !stringArray.Match(start):
		if err := r.start(buffered, Options{}); err != nil {
			return err
		}
		return c.addFirstColumn(&r, r.hasHeading(path))
	case IsJSON(path) || jsonArray.Match(start):
		return c.addJSON(buffered)
	}
	return c.addLines(newLines(buffered))
}

func (c *counter) addJSON(text io.Reader) error {
	var values []json.RawMessage
	content, err := io.ReadAll(io.LimitReader(text, 2*MaxListBytes))
	if err != nil || json.Unmarshal(content, &values) != nil {
		return errors.New("it is not one whole JSON array; " + asJSON)
	}
	for i, value := range values {
		if value[0] == '{' || value[0] == '[' {
			return fmt.Errorf("item %d is not a single value; %s", i+1, asJSON)
		}
		if _, err := Clean(string(value)); err != nil { // Decoding would replace invalid bytes.
			return fmt.Errorf("item %d: %w", i+1, err)
		}
		if err := c.add(jsonText(value), 1); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

func (c *counter) addLines(text *lines) error {
	fenced, allRows := false, true
	for {
		line, err := text.next()
		if errors.Is(err, io.EOF) {
			break
		}
		line = trim(line)
		switch {
		case err != nil:
			return err
		case line == "":
			continue
		case (fenced || len(c.counts) == 0) && isFence(line):
			fenced = true
			continue
		case (strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//")) && strings.ContainsAny(line, " \t\f"):
			return fmt.Errorf("line %d may be a comment or a value; remove it, or write the list as a JSON array", text.number)
		}
		allRows = allRows && rowOfTable.MatchString(line)
		if err := c.add(line, 1); err != nil {
			return fmt.Errorf("line %d: %w", text.number, err)
		}
	}
	if c.total > 0 && allRows || c.total == 1 && strings.ContainsAny(c.counts[0].Value, ",;|") {
		return errors.New("each line seems to hold several values or a bullet; name a table .csv, " + asJSON)
	}
	return nil
}

// FormatList writes values as [ReadList] reads them: one a line, or as a JSON array if such lines
// could be misread in a file of any name.
func FormatList(values []string) string {
	if len(values) == 0 {
		return ""
	}
	plain := strings.Join(values, "\n") + "\n"
	read := counter{maxBytes: MaxListBytes}
	err := read.addLines(newLines(bufio.NewReader(strings.NewReader(plain))))
	if err == nil && len(read.counts) == len(values) && !jsonArray.MatchString(plain) && !differsAsTable(plain, values) {
		return plain
	}
	array, _ := json.MarshalIndent(values, "", "  ") // Strings always encode.
	return string(array) + "\n"
}

// differsAsTable reports whether text gives other values, and no error, in a file named as a table.
func differsAsTable(text string, values []string) bool {
	// The file's name may or may not make the first line a header.
	for _, hasHeading := range []bool{false, true} {
		var r Reader
		read := counter{maxBytes: MaxListBytes}
		if r.start(strings.NewReader(text), Options{}) == nil && read.addFirstColumn(&r, hasHeading) == nil && !slices.Equal(read.values(), values) {
			return true
		}
	}
	return false
}
