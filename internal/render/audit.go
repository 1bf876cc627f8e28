package render

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/hushgram/hushgram/internal/audit"
	"github.com/hushgram/hushgram/internal/numfmt"
)

// Markdown is a format for audits only.
const Markdown Format = "markdown"

// Audit prints a privacy audit. CSV has only the metrics.
func Audit(w io.Writer, format Format, r audit.Report) error {
	switch format {
	case JSON:
		return WriteJSON(w, r)
	case CSV:
		return Records(w, format, r.Metrics...)
	}
	var text strings.Builder
	page := auditPage{&text, format == Markdown}
	page.heading("What is collected")
	if err := page.table(auditRows(r)); err != nil {
		return err
	}
	page.item("REPORT", "The ε of one window by itself.")
	page.item("DAY", "What counts toward a device's daily cap. Linked reports of a memoized metric can reveal more.")
	page.item("UNCHANGING", "The ε of a value that never changes: for ever if it is memoized, otherwise in a year.")
	page.item("YEAR", "The ε of a year of linked reports, however the value changes.")
	page.item("Scope", "These figures are for the current versions. A device may report an older one until it is retired.")
	page.item("Caps", fmt.Sprintf("A device refuses more than ε = %g in one report, %g in a day, and %g for one metric's memoized answers.", r.Caps.Report, r.Caps.Daily, r.Caps.Lifetime))
	for _, m := range r.Metrics {
		expires := cmp.Or(m.Expires, "never")
		if m.Expired {
			expires += ", which has passed"
		}
		page.heading(m.Name)
		page.item("Purpose", cmp.Or(m.Purpose, "not stated"))
		page.item("Owner", cmp.Or(m.Owner, "not stated"))
		page.item("Expires", expires)
		page.item("Without noise", m.WithoutNoise)
		page.item("Also reveals", m.Reveals)
	}
	page.heading("Who learns what")
	for _, party := range r.Parties {
		page.item(party.Name, party.Learns)
	}
	_, err := io.WriteString(w, strings.TrimPrefix(text.String(), "\n"))
	return err
}

func auditRows(r audit.Report) [][]string {
	row := func(e audit.Epsilons, cells ...string) []string {
		return append(cells, numfmt.RoundUp(e.Report), numfmt.RoundUp(e.Daily), numfmt.RoundUp(e.Unchanging), numfmt.RoundUp(e.Year))
	}
	rows := [][]string{{"METRIC", "TYPE", "MECHANISM", "NOISE", "REPORT", "DAY", "UNCHANGING", "YEAR"}}
	for _, m := range r.Metrics {
		noise := "fresh"
		switch {
		case m.Expired:
			noise = "expired"
		case m.Memoized:
			noise = "memoized"
		}
		rows = append(rows, row(m.Epsilons, m.Name, m.Type, m.Mechanism, noise))
	}
	return append(rows, row(r.Totals, "All metrics", "", "", ""))
}

// auditPage writes for a terminal or as Markdown.
type auditPage struct {
	*strings.Builder
	markdown bool
}

// markdownSyntax matches what could start markup, a link, a mention or HTML inside a line.
var markdownSyntax = regexp.MustCompile("[\\\\`*_\\[\\]<>|&~$@#:]")

func escapeMarkdown(text string) string {
	return markdownSyntax.ReplaceAllString(EscapeTerminal(text), `\$0`)
}

func (p auditPage) heading(title string) {
	if p.markdown {
		title = "## " + escapeMarkdown(title)
	}
	p.WriteString("\n" + title + "\n\n")
}

func (p auditPage) item(label, text string) {
	text = strings.Join(strings.Fields(text), " ")
	if p.markdown {
		p.WriteString("- **" + label + ":** " + escapeMarkdown(text) + "\n")
	} else {
		p.WriteString(Wrap("  ", label+": "+EscapeTerminal(text), 80))
	}
}

func (p auditPage) table(rows [][]string) error {
	defer p.WriteString("\n")
	if !p.markdown {
		return Rows(p, Table, rows)
	}
	for i, row := range rows {
		for _, cell := range row {
			p.WriteString("| " + escapeMarkdown(cell) + " ")
		}
		p.WriteString("|\n")
		if i == 0 {
			p.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return nil
}
