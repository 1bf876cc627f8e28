// Package engine runs the part of a release that touches rows, inside DuckDB:
// filtering, grouping by device, clipping, and bounding each device's groups.
//
// Begin with [Open], [Engine.View] and [View.Compile]. None of them reads a row,
// so their errors can be shown. [Statement.Clipped] does, and its errors say
// only what kind of thing went wrong.
package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
)

// DefaultMemory leaves room within 4 GB for what DuckDB does not count.
const DefaultMemory = "3GB"

// A Database is DuckDB in memory, with a private folder to spill into.
type Database struct {
	*sql.DB
	scratch string
	// functions counts the Go functions that have been registered.
	functions int
	// scans holds every *textScan as a key, so that Close can close its file.
	scans sync.Map
}

// Start starts a database that spills to disk above a size such as "3GB".
func Start(ctx context.Context, memory string) (*Database, error) {
	connector, err := connect()
	if err != nil {
		return nil, err
	}
	db := &Database{DB: sql.OpenDB(connector)}
	db.scratch, err = os.MkdirTemp("", "hushgram-query-")
	if err != nil {
		return nil, errors.Join(err, db.DB.Close())
	}
	if _, err := db.ExecContext(ctx, "SET memory_limit = "+Literal(memory)); err != nil {
		return nil, errors.Join(fmt.Errorf("the memory limit is %q; write a size such as 3GB or 500MB", memory), db.Close())
	}
	settings := "SET GLOBAL TimeZone = 'UTC'; SET preserve_insertion_order = false; SET temp_directory = " + Literal(db.scratch)
	if _, err := db.ExecContext(ctx, settings); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Close stops the database and removes what it spilled.
func (db *Database) Close() error {
	err := errors.Join(db.DB.Close(), os.RemoveAll(db.scratch))
	for scan := range db.scans.Range {
		err = errors.Join(err, scan.(*textScan).close())
	}
	return err
}

// each runs a query and calls scan on every row, until it returns an error.
func (db *Database) each(ctx context.Context, query string, scan func(*sql.Rows) error) error {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Literal quotes text for SQL.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func literals(texts []string) string { return strings.Join(mapped(texts, Literal), ", ") }

func mapped[From, To any](items []From, f func(From) To) []To {
	result := make([]To, len(items))
	for i, item := range items {
		result[i] = f(item)
	}
	return result
}

// brief shortens an error that cannot quote a row, by dropping DuckDB's copy of the statement.
func brief(err error) string {
	message, _, _ := strings.Cut(err.Error(), "\n\nLINE ")
	return strings.Join(strings.Fields(message), " ")
}

// ErrRead is wrapped by every failure to read rows. DuckDB's own message may
// quote a row, so it is never passed on.
var ErrRead = errors.New("the data could not be read")

// showableMark encloses the part of a DuckDB error that this program wrote, and
// that quotes no cell. It is random, so that no cell can imitate it.
var showableMark = rand.Text()

func markShowable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%[1]s%[2]w%[1]s", showableMark, err)
}

// showable returns the marked part of an error, or "".
func showable(err error) string {
	if parts := strings.Split(err.Error(), showableMark); len(parts) > 2 {
		return parts[1]
	}
	return ""
}

// redact replaces an error from reading rows with one that quotes no cell.
func redact(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case strings.HasPrefix(err.Error(), "Out of Memory"):
		return fmt.Errorf("%w within the memory limit; raise --memory, or free space in the temporary folder", ErrRead)
	case showable(err) != "":
		return fmt.Errorf("%w: %s", ErrRead, showable(err))
	}
	return fmt.Errorf("%w: a file may be damaged. Its owner can learn more from `hushgram-query check`", ErrRead)
}

var errorClass = regexp.MustCompile(`^[A-Za-z ]+ Error`)

// diagnose is like [redact], but also tells the owner the class of DuckDB's error.
func diagnose(ctx context.Context, err error) error {
	if ctx.Err() != nil || showable(err) != "" {
		return cmp.Or(ctx.Err(), errors.New(showable(err)))
	}
	return fmt.Errorf("DuckDB stopped with %q; replace a damaged file, or raise --memory", errorClass.FindString(err.Error()))
}
