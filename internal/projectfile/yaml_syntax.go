package projectfile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var lineOfFault = regexp.MustCompile(`^line (\d+): `)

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
		if number++; number < line-1 || number > line+1 {
			continue
		}
		if cause := strayCharacter(text); cause != "" {
			return fmt.Errorf("%s:%d: %s", path, number, cause)
		}
	}
	return fmt.Errorf("%s:%d: this is not valid YAML: %s", path, line, fault)
}

func strayCharacter(line string) string {
	switch line = strings.TrimLeft(line, " "); {
	case strings.HasPrefix(line, "```"):
		return "this line is a Markdown fence, which is no YAML; remove it"
	case strings.HasPrefix(line, "\t"):
		return "this line is indented with a tab, which YAML forbids; use spaces"
	case strings.HasPrefix(line, "\u00a0"), strings.Contains(line, ":\u00a0"):
		return "this line has a no-break space where YAML needs a plain one; type it again"
	}
	return ""
}
