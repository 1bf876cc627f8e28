package config

import (
	"cmp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hushgram/hushgram/privacy"
)

// Limits of a definition.
const (
	MaxValues     = privacy.MaxValues - 1 // values of a dictionary, candidates, or cells of a breakdown
	MaxValueBytes = 1024
	MaxSetFlags   = privacy.MaxSetFlags
	MaxDimensions = 4
	MaxShards     = 256
	MaxMinBatch   = 1_000_000
	MaxDuration   = 366 * 24 * time.Hour // of a window, and of its late period

	maxNameBytes        = 64
	maxDescriptionBytes = 4096
)

// Definition is a metric with every default filled in and its mechanism resolved.
type Definition struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Type        string `json:"type"`
	Domain
	Default    string   `json:"default,omitempty"`
	Candidates []string `json:"candidates,omitempty"`

	// Calendar is "week", "month" or empty. Window is then the least length of one.
	Calendar string        `json:"calendar,omitempty"`
	Window   time.Duration `json:"-"` // stored in seconds
	Late     time.Duration `json:"-"`
	MinBatch int           `json:"min_batch"`
	Shards   int           `json:"shards"`
	Release  string        `json:"release"`

	// Exactly one of Privacy and Crowd is set.
	Privacy privacy.Params `json:"privacy,omitzero"`
	Crowd   *Crowd         `json:"crowd,omitempty"`
}

// check validates a definition, except for its lists of values and its local mechanism.
// newLayout and Version.finish check those.
func (d *Definition) check() error {
	if err := cmp.Or(
		checkName("name", d.Name),
		checkText("description", d.Description, maxDescriptionBytes),
		checkText("default", d.Default, maxDescriptionBytes),
		d.checkCalendar(),
		checkDuration("window", d.Window),
		checkDuration("late", d.Late),
		checkRange("min_batch", d.MinBatch, 1, MaxMinBatch),
		checkRange("shards", d.Shards, 1, MaxShards),
		d.checkType(),
	); err != nil {
		return err
	}
	if d.Release != ReleaseLive && d.Release != ReleaseFinal {
		return fieldError("release", "is %.70q; use live or final", d.Release)
	}
	return d.model().check(d)
}

// CheckName reports whether name can name a metric. Such a name is safe as a token of a NATS
// subject, a file name and a part of a URL.
func CheckName(name string) error { return checkName("name", name) }

func checkName(field, name string) error {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > maxNameBytes || strings.Trim(name, letters+"_-") != "" || name[0] == '-' {
		return fieldError(field, "is %.70q; use 1 to %d ASCII letters, digits, _ and -, not starting with -", name, maxNameBytes)
	}
	return nil
}

func checkText(field, text string, maxBytes int) error {
	if len(text) > maxBytes {
		return fieldError(field, "has %d bytes; shorten it to %d", len(text), maxBytes)
	}
	if !utf8.ValidString(text) {
		return fieldError(field, "is not valid UTF-8; save it as UTF-8")
	}
	return nil
}

func checkDuration(field string, d time.Duration) error {
	if d < time.Second || d > MaxDuration || d%time.Second != 0 {
		return fieldError(field, "is %v; use whole seconds from 1s to 366d", d)
	}
	return nil
}

func checkRange(field string, n, low, high int) error {
	if n < low || n > high {
		return fieldError(field, "is %d; use %d to %d", n, low, high)
	}
	return nil
}
