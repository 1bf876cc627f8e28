package yamlfile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	lineOfFault   = regexp.MustCompile(`^line (\d+): `)
	unquotedValue = regexp.MustCompile(`(cannot start any token|not allowed in this context|could not find expected ':')$`)
)

// explainSyntax adds what the YAML library leaves out: the number of line 1, and the stray
// character that pasting or an editor put on the line.
func explainSyntax(path string, data []byte, err error) error {
	fault, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if found := lineOfFault.FindStringSubmatch(fault); found != nil {
		fault = fault[len(found[0]):]
		line, _ = strconv.Atoi(found[1])
	} else if strings.HasPrefix(fault, "found character") || strings.HasPrefix(fault, "mapping values") {
		line = 1
	}
	if line == 0 {
		return fmt.Errorf("%s is not valid YAML in UTF-8 or UTF-16: %s", path, fault)
	}
	// The library may blame the line before or after the cause.
	number := 0
	for text := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		number++
		if number < line-1 || number > line+1 {
			continue
		}
		if cause := strayCharacter(text); cause != "" {
			return fmt.Errorf("%s:%d: %s", path, number, cause)
		}
	}
	if unquotedValue.MatchString(fault) {
		fault += "; use plain spaces, and quote a value that holds a colon or starts with a symbol"
	}
	return fmt.Errorf("%s:%d: this is not valid YAML: %s", path, line, fault)
}

func strayCharacter(line string) string {
	line = strings.TrimLeft(line, " ")
	switch {
	case strings.HasPrefix(line, "```"):
		return "this line is a Markdown fence, which is not YAML; remove it"
	case strings.HasPrefix(line, "\t"):
		return "this line is indented with a tab, which YAML forbids; use spaces"
	case strings.HasPrefix(line, "\u00a0"), strings.Contains(line, ":\u00a0"):
		return "this line has a no-break space where YAML needs a plain one; type it again"
	}
	return ""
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

func explainType(path string, err *yaml.TypeError) error {
	message := err.Errors[0]
	for _, r := range rewordings {
		message = r.pattern.ReplaceAllString(message, r.wording)
	}
	return fmt.Errorf("%s:%s", path, lineOfFault.ReplaceAllString(message, "$1: "))
}
