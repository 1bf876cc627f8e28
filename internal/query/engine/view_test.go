//go:build cgo

package engine

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/query/spec"
)

// The tables a and b hold devices' rows, some without a device, and p is public.
// Values are few and also occur as ids, so that a wrong match changes the result.
const viewTables = `
CREATE TABLE a AS FROM (VALUES (1, 1, 1), (1, 2, 3), (2, 1, 2), (2, 1, 5), (3, 2, 9), (4, 3, 1), (NULL, 1, 2)) t(id, k, x);
CREATE TABLE b AS FROM (VALUES (1, 2, 4), (2, 1, 1), (2, 3, 2), (5, 1, 8), (5, 2, 3), (NULL, 2, 1)) t(id, k, x);
CREATE TABLE p AS FROM (VALUES (1, 2), (2, 2), (3, 1), (7, 4)) t(k, y)`

type viewBench struct {
	*Engine
	t *testing.T
}

func newViewBench(t *testing.T) viewBench {
	f := newFixture(t)
	f.exec(t, viewTables+"; SET threads = 1")
	e := &Engine{db: f.Database, defined: map[string]*relation{}, dataset: &spec.Dataset{
		Tables: map[string]spec.Table{"a": {Device: "id"}, "b": {Device: "id"}, "p": {Public: true}}, Views: map[string]spec.View{},
	}}
	for name := range e.dataset.Tables {
		columns, err := f.describe(t.Context(), name)
		must(t, err)
		e.defined[name] = &relation{columns: columns}
	}
	return viewBench{e, t}
}

// define replaces the view v, and proves it.
func (b viewBench) define(sql string) error {
	_, err := b.db.Exec("DROP VIEW IF EXISTS v")
	must(b.t, err)
	delete(b.defined, "v")
	b.dataset.Views["v"] = spec.View{Device: "id", SQL: sql}
	_, err = b.View(b.t.Context(), "v")
	return err
}

// requireIsolation removes each device in turn. The others' rows must stay as they are, and its own must go.
func (b viewBench) requireIsolation(sql string) {
	// A WHERE could be moved into the view, and would then hide the device from the others.
	const rows = "SELECT coalesce(string_agg(v::VARCHAR, ' ' ORDER BY v::VARCHAR) FILTER (id <> %d), '') FROM v"
	for device := 1; device <= 5; device++ {
		var with, without string
		tx, err := b.db.Begin()
		must(b.t, err)
		err = tx.QueryRow(fmt.Sprintf(rows, device)).Scan(&with)
		if err == nil {
			_, err = tx.Exec(fmt.Sprintf("DELETE FROM a WHERE id = %d; DELETE FROM b WHERE id = %[1]d", device))
		}
		if err == nil {
			err = tx.QueryRow(fmt.Sprintf(rows, 0)).Scan(&without)
		}
		must(b.t, tx.Rollback())
		if err != nil || with != without {
			b.t.Errorf("%s\nwith device %d: %s\nwithout it: %s\n%v", sql, device, with, without, err)
			return
		}
	}
}

func TestViewsThatKeepDevicesApartAreAccepted(t *testing.T) {
	b := newViewBench(t)
	for sql := range strings.Lines(`FROM a -- all of it
SELECT * FROM a JOIN b USING (ID) LEFT JOIN p ON p.k = a.k
SELECT * FROM a NATURAL JOIN b
SELECT * FROM a RIGHT JOIN b USING (id, k) FULL JOIN a c USING (id) ORDER BY id, c.x
SELECT id, sum(x) AS x, sum(x) + 1 AS y, y * 2 AS z FROM a GROUP BY id HAVING x > 4 AND sum(x) < 9 ORDER BY x
SELECT id, -x AS x, x AS y FROM a WHERE x > 1 QUALIFY x = max(x) OVER (PARTITION BY id)
SELECT DISTINCT ON (id) id, -x AS x FROM a ORDER BY x
SELECT id, a::TEXT AS whole, s.f, a.s.f AS g, list_transform([k], x -> x + a.x) AS l, list_reduce([1, 2], lambda k, x: k + x + id) AS r FROM (SELECT *, {f: k} AS s FROM a) a
SELECT a.id, e.json::TEXT AS j, a.j -> 'f' AS f, j ->> 'f' AS g FROM (SELECT id, to_json({f: x}) AS j FROM a) a, json_each(a.j) e
SELECT id, (WITH c AS (FROM p WHERE p.k = a.k) SELECT max(y) + x FROM c) AS m FROM a
SELECT id, "a""b", "select", u FROM a t(id, "a""b", "select"), unnest([1]) u
SELECT id, x * 1e0 / 3 AS d, x * 0.1e0 AS e, 'it''s' AS "a ""b", - -x AS n FROM a
SELECT id, count(*) AS n FROM a FULL JOIN b USING (id) GROUP BY id
SELECT coalesce(a.id, b.id) AS id FROM a FULL JOIN b ON a.id = b.id
SELECT id, count(*) AS n FROM a FULL JOIN b USING (id) FULL JOIN a c USING (id) GROUP BY id
SELECT b.id, y FROM p RIGHT JOIN b USING (k)
SELECT a.id, b.x FROM a, b, p WHERE b.id = a.id AND a.k = p.k
FROM a ANTI JOIN b USING (id) SEMI JOIN p USING (k)
SELECT id, sum(x) FILTER (k = 1) AS s, list(x ORDER BY x) AS l FROM a GROUP BY ALL HAVING count(*) > 0 ORDER BY ALL
WITH c(g, x) AS (SELECT id, x FROM a), d AS (SELECT g AS h, max(x) AS m FROM c GROUP BY h) SELECT h AS id, m FROM d GROUP BY 1, 2
FROM a QUALIFY row_number() OVER (PARTITION BY id ORDER BY x DESC) = 1
SELECT *, lag(x) OVER w AS before, count(*) OVER w AS n FROM a WINDOW w AS (PARTITION BY k, id ORDER BY x)
SELECT DISTINCT ON (id) * FROM a ORDER BY x
SELECT id, k FROM a UNION SELECT id, k FROM b EXCEPT SELECT id, x FROM a
SELECT id, k FROM a UNION ALL BY NAME SELECT x, id FROM b
SELECT id, x / (SELECT max(y) FROM p) AS r FROM a WHERE k IN (SELECT k FROM p ORDER BY k LIMIT 2)
SELECT id, (SELECT max(x) FROM b WHERE b.id = a.id) AS m FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE a.id = b.id AND x > 3)
FROM a WHERE x > 0 AND id IN (SELECT id FROM b)
SELECT id, m FROM a, LATERAL (SELECT x AS m FROM b WHERE b.id = a.id ORDER BY x LIMIT 1)
SELECT id, n, e.value FROM a, unnest([k, x]) u(n), range(2), json_each('[1]'::JSON) e(key, value, type, atom, i)
SELECT id, unnest(string_split('a b', ' ')) AS word, name FROM a JOIN (VALUES (1, 'one')) names(k, name) USING (k)
SELECT * EXCLUDE (k) REPLACE (x + 1 AS x) FROM a
SELECT * RENAME (id AS other, id_1 AS id) FROM (SELECT * EXCLUDE (b.k) FROM a JOIN b ON a.id = b.id)
SELECT id, CASE WHEN x BETWEEN 1 AND 2 THEN TRY(ln(x)) END AS l, [n + 1 FOR n IN [x]][1] AS n, {f: k}.f AS f, nullif(x, 1) AS z FROM a WHERE hash(id) % 2 = 0
SELECT id, extract(year FROM DATE '2027-01-01' + INTERVAL 1 DAY) AS y, trim(k::TEXT) ILIKE '1%' AS t, TRY_CAST(x AS DECIMAL(4, 1)) AS d FROM a`) {
		if err := b.define(sql); err != nil {
			t.Errorf("%s gave %v", sql, err)
			continue
		}
		b.requireIsolation(sql)
		var same bool
		must(t, b.db.QueryRow("SELECT (SELECT list(v ORDER BY v) FROM v) IS NOT DISTINCT FROM (SELECT list(v ORDER BY v) FROM ("+sql+"\n) v)").Scan(&same))
		if !same {
			t.Errorf("rewriting changed the rows of %s", sql)
		}
	}
	must(t, b.define("SELECT id, first(x), count(*) FROM a GROUP BY id;"))
}

// In each of these views, DuckDB by itself would bind a name to a hidden column or an implicit alias.
func TestANameThatTheProofTakesForTheDeviceRunsAsTheDevice(t *testing.T) {
	b := newViewBench(t)
	for sql := range strings.Lines(`SELECT a.id, a.id AS root, max(x) OVER (PARTITION BY root) AS m FROM a, json_each('[1]')
SELECT a.id, a.id AS RowID, max(x) OVER (PARTITION BY rowid) AS m FROM (FROM a) a, json_tree('1')
SELECT id, id AS unnamed_subquery, max(x) OVER (PARTITION BY unnamed_subquery) AS m FROM a, (SELECT 1 AS z)
SELECT id, (SELECT max(x) FROM b, json_each('5') WHERE b.id = json) AS m FROM (SELECT id, id AS json FROM a)
SELECT id, (SELECT max(x) FROM b, json_each('{"id": 5}') WHERE b.id = json.id) AS m FROM a AS json
SELECT id, id AS user, max(x) OVER (PARTITION BY user) AS m FROM a
SELECT id, (SELECT max(x) FROM b WHERE b.id = current_schema) AS m FROM (SELECT id, id AS current_schema FROM a)`) {
		if err := b.define(sql); err == nil {
			b.requireIsolation(sql)
		} else if !strings.Contains(err.Error(), "Binder Error") {
			t.Errorf("%s gave %v", sql, err)
		}
	}
}

// Every device's i is equal to zero, and so is its z, but they print differently.
func TestASubqueryNeverGetsAnotherDevicesEqualValue(t *testing.T) {
	b := newViewBench(t)
	table := strings.NewReplacer("@", "(SELECT *, to_days(x) - to_hours(24 * x) AS i, (x - 1.5)::DOUBLE * 0 AS z FROM a) a")
	for sql := range strings.Lines(table.Replace(`SELECT id, (SELECT i::TEXT) AS m, (SELECT z::TEXT) AS n FROM @
SELECT id, j::TEXT AS m FROM @, unnest([i]) u(j)
SELECT id, j::TEXT AS m, (SELECT i::TEXT) AS n FROM (FROM @) FULL JOIN (SELECT id FROM b) USING (id), unnest([i]) u(j)
SELECT id, j FROM @ LEFT JOIN range(day(i)) u(j) ON true
SELECT id, j FROM @, (VALUES (i::TEXT)) u(j)
SELECT id FROM @ WHERE 1 IN (SELECT day(i))
SELECT id, i + INTERVAL 0 DAY AS w, (SELECT w::TEXT) AS m FROM @
SELECT id, (SELECT i::TEXT) AS m FROM @ GROUP BY id, i
SELECT coalesce(id, id) AS id, max((SELECT day(i))) AS m FROM @ GROUP BY 1
SELECT coalesce(id, id, id) AS id, max((SELECT day(i))) AS m FROM @ GROUP BY ALL
SELECT coalesce(a.id, a.id) AS id, max((SELECT day(i))) AS m FROM @ LEFT JOIN b ON a.id = b.id AND b.x > 9 GROUP BY 1, b.id
SELECT id, (SELECT (SELECT i::TEXT)) AS m FROM @
SELECT id, (SELECT max(j) FROM @, unnest([i::TEXT]) u(j) WHERE a.id = b.id) AS m FROM b
SELECT id, (WITH c AS MATERIALIZED (SELECT i::TEXT AS j) SELECT max(j) FROM c) AS m FROM @
SELECT id, (SELECT i::TEXT UNION SELECT i::TEXT) AS m FROM @ FULL JOIN b USING (id)
SELECT a.id FROM b JOIN @ ON a.id = b.id AND (SELECT day(i)) = a.x`)) {
		must(t, b.define(sql))
		b.requireIsolation(sql)
	}
	for sql := range strings.Lines(table.Replace(`SELECT id, (SELECT (SELECT j::TEXT) FROM (SELECT i AS j)) AS m FROM @
SELECT id, (SELECT max(j) FROM (SELECT i FROM @ WHERE a.id = b.id), unnest([i::TEXT]) u(j)) AS m FROM b
SELECT a.id, m FROM @, LATERAL (SELECT d, (SELECT j::TEXT) AS m FROM (SELECT b.id AS d, i AS j FROM b)) WHERE d = a.id`)) {
		if err := b.define(sql); err == nil || !strings.Contains(err.Error(), "has another inside it") {
			t.Errorf("%s gave %v", sql, err)
		}
	}
}

func TestOneDevicesTimeZoneIsNeverAppliedToAnothersText(t *testing.T) {
	b := newViewBench(t)
	const view = "SELECT id, %s AS m FROM (SELECT id, '2027-01-01 00:00:00' || CASE WHEN id = 1 THEN ' Asia/Tokyo' ELSE '' END AS s FROM a)"
	for _, value := range []string{
		"TRY_CAST(s AS TIMESTAMPTZ)", "[s]::TIMESTAMPTZ[]", "{f: s}::STRUCT(f TIMESTAMPTZ)", "list_transform([s], t -> t::TIMESTAMPTZ)",
		"s = TIMESTAMPTZ '2027-01-01'", "s IN (to_timestamp(0), to_timestamp(id))", "max(s::TIMESTAMPTZ) OVER (PARTITION BY id)",
		"lead(to_timestamp(0), 9, s) OVER (PARTITION BY id)", "(SELECT s::TIMESTAMPTZ)",
	} {
		if err := b.define(fmt.Sprintf(view, value)); !strings.Contains(fmt.Sprint(err), "one device's time zone") {
			t.Errorf("%s gave %v", value, err)
		}
	}
	for _, value := range []string{
		"strptime(s, ['%Y-%m-%d %H:%M:%S %Z', '%Y-%m-%d %H:%M:%S'])", "TRY_CAST(s AS TIMESTAMP)::TIMESTAMPTZ > '2026-12-31 20:00:00'",
	} {
		must(t, b.define(fmt.Sprintf(view, value)))
		b.requireIsolation(value)
	}
}

func TestViewsThatCanMixDevicesAreRefused(t *testing.T) {
	b := newViewBench(t)
	for want, views := range map[string]string{
		"the window of": `SELECT id, max(x) OVER (PARTITION BY k) AS m FROM a
FROM a QUALIFY rank() OVER (ORDER BY x) = 1
SELECT a.id, max(a.x) OVER (PARTITION BY b.id) AS m FROM a LEFT JOIN b USING (id)
SELECT id, max(x) OVER (PARTITION BY id % 2) AS m FROM a
SELECT id, k AS g, max(x) OVER (PARTITION BY g) AS m FROM a
SELECT id, id AS p, max(x) OVER (PARTITION BY p) AS m FROM a, p
SELECT DISTINCT ON (id) * FROM a ORDER BY id, x * max(x) OVER ()
SELECT * REPLACE (max(x) OVER () AS x) FROM a
SELECT id, sum(x) FILTER (k > 0) + max(sum(x)) OVER () AS m FROM a GROUP BY id`,
		"GROUP BY combines": `SELECT max(id) AS id FROM a GROUP BY k
SELECT max(id) AS id, k FROM a GROUP BY ALL
SELECT b.id, sum(a.x) AS s FROM a LEFT JOIN b USING (id) GROUP BY b.id`,
		"ROLLUP":   "SELECT id, sum(x) AS s FROM a GROUP BY ROLLUP (id)",
		"DISTINCT": "SELECT DISTINCT ON (k) * FROM a\nFROM (SELECT DISTINCT ON (id) k AS id, id AS d FROM a) t(k, id)",
		"LIMIT":    "FROM (FROM a LIMIT 2)\nFROM a OFFSET 1\nFROM a UNION ALL FROM b LIMIT 50%",
		"SAMPLE":   "FROM (FROM a USING SAMPLE 2)\nFROM a TABLESAMPLE 2",
		"a subquery reads": `SELECT id, (SELECT max(x) FROM b) AS m FROM a
FROM a WHERE EXISTS (FROM b WHERE id = id)
FROM a WHERE EXISTS (FROM b WHERE b.id = a.id OR b.x > 5)
FROM a WHERE EXISTS (FROM b AS a WHERE a.id = a.id)
FROM a WHERE EXISTS (FROM (SELECT id AS d, {id: id} AS a FROM b) WHERE d = a.id)
FROM a WHERE EXISTS (SELECT d AS id FROM b t(d) WHERE d = id)
FROM a WHERE id NOT IN (SELECT id FROM b)
SELECT a.id FROM a JOIN p ON y < (SELECT max(x) FROM b)
SELECT id, n FROM a, range((SELECT max(x) FROM b)) r(n)
SELECT id, n FROM a, (VALUES ((SELECT max(x) FROM b))) r(n)
SELECT id, n FROM a, (SELECT k AS n FROM p LIMIT (SELECT count(*) FROM b))`,
		"IN compares": "FROM a WHERE k IN (SELECT id FROM b)\nFROM a WHERE id IN (SELECT k FROM b)",
		"a join can pair": `SELECT a.id FROM a JOIN b USING (k)
SELECT a.id FROM a, a AS other
SELECT a.id FROM a JOIN b ON a.id = b.id OR a.k = b.k
SELECT a.id FROM a JOIN b ON a.id = a.id AND b.id = b.id
SELECT a.id FROM a JOIN b ON a.id::FLOAT = b.id
SELECT a.id FROM a JOIN b t(k, id) USING (id)
SELECT id, m FROM a, (SELECT max(x) AS m FROM b)
SELECT id, m FROM a, LATERAL (SELECT x AS m FROM b WHERE b.k = a.k)`,
		"keeps a public row": "FROM p LEFT JOIN a USING (k)\nFROM a FULL JOIN p USING (k)\nFROM a, (FROM p ANTI JOIN b USING (k))",
		"compares the rows":  "SELECT id, k FROM a EXCEPT SELECT k, id FROM b",
		"is not known to hold the id": `SELECT id + x AS id FROM a
SELECT max(id) AS id, sum(x) AS s FROM a
SELECT k AS id, id FROM a
SELECT * REPLACE (k AS id) FROM a
SELECT * RENAME (id AS k, k AS id) FROM a
SELECT s.id FROM (SELECT {id: k} AS s FROM a)
SELECT id, k FROM a UNION ALL SELECT k, id FROM b
SELECT id FROM a UNION ALL SELECT k FROM p
SELECT k_1 AS id FROM (SELECT k, k, id AS k_1 FROM a)
SELECT coalesce(b.id, a.k) AS id FROM a LEFT JOIN b USING (id)`,
		"reads no table":      "SELECT k AS id FROM p",
		"unnest in a select":  "SELECT unnest({id: k}), id FROM a",
		"COLUMNS":             "SELECT COLUMNS('id|k') FROM a\nSELECT id, hash(*COLUMNS(*)) AS h FROM a",
		"hides a table":       "WITH p AS (FROM b) SELECT a.id FROM a, p",
		"WITH RECURSIVE":      "WITH RECURSIVE r AS (FROM a UNION FROM r) FROM r",
		"POSITIONAL JOIN":     "FROM a POSITIONAL JOIN p",
		"ASOF JOIN":           "FROM a ASOF JOIN b USING (k, id)",
		"COLLATE":             "SELECT id, max(k::TEXT COLLATE nocase) AS m FROM a GROUP BY id",
		"PIVOT":               "FROM a PIVOT (sum(x) FOR k IN (1, 2))",
		"ORDINALITY":          "FROM a, unnest([k]) WITH ORDINALITY",
		"its arguments alone": "SELECT id, random() AS r FROM a\nSELECT id, stats(x) AS s FROM a\nSELECT id, error(x::TEXT) AS e FROM a",
		"stored answer":       "SELECT id, now() AS t FROM a\nSELECT id, current_time AS t FROM a",
		"declare each file":   "FROM a, duckdb_tables()\nFROM a, duckdb_tables\nFROM main.a\nFROM query_table('a')",
	} {
		for sql := range strings.Lines(views) {
			if err := b.define(sql); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s gave %v, want %q", sql, err, want)
			}
		}
	}
}

func TestTheOrderOfRowsCannotChangeAnAcceptedView(t *testing.T) {
	b := newViewBench(t)
	for sql, want := range map[string]string{
		"SELECT id, first(x) AS x FROM a GROUP BY id":                                                               "1",
		"SELECT id, string_agg(x, '-' ORDER BY k DESC) AS x FROM a GROUP BY id":                                     "3-1-2",
		"SELECT id, arg_max(x, id) AS x FROM a GROUP BY id":                                                         "1",
		"SELECT id, sum([1e16, -1e16, 0.5][x]::DOUBLE) AS x FROM a GROUP BY id":                                     "0.0",
		"SELECT DISTINCT ON (id) * FROM a":                                                                          "1",
		"SELECT DISTINCT ON (id) * FROM a ORDER BY k DESC":                                                          "3",
		"FROM (FROM a) QUALIFY row_number() OVER (PARTITION BY id ORDER BY k) = 1":                                  "1",
		"SELECT id, x * 10 + lag(x) OVER (PARTITION BY id) AS x FROM a":                                             "21 32",
		"SELECT id, last_value(x) OVER (PARTITION BY id ORDER BY k) AS x FROM a":                                    "2 2 3",
		"SELECT id, first_value(x) OVER (PARTITION BY id ORDER BY k DESC) AS x FROM a":                              "3 3 3",
		"SELECT id, sum(x) OVER (PARTITION BY id ORDER BY k) AS x FROM a":                                           "3 3 6",
		"SELECT id, sum(x) OVER (PARTITION BY id ORDER BY k ROWS UNBOUNDED PRECEDING) AS x FROM a":                  "1 3 6",
		"SELECT id, rank() OVER (PARTITION BY id ORDER BY k ROWS UNBOUNDED PRECEDING) AS x FROM a":                  "1 1 3",
		"SELECT id, last_value(nullif(x, 2) IGNORE NULLS) OVER (PARTITION BY id ORDER BY x) AS x FROM a":            "1 1 3",
		"SELECT id, rank(ORDER BY x) OVER (PARTITION BY id ROWS UNBOUNDED PRECEDING) AS x FROM a":                   "1 2 3",
		"SELECT id, rank(ORDER BY k) OVER (PARTITION BY id ROWS UNBOUNDED PRECEDING) AS x FROM a":                   "1 1 3",
		"SELECT id, cume_dist(ORDER BY x) OVER (PARTITION BY id ORDER BY k ROWS 1 PRECEDING) AS x FROM a":           "1.0 1.0 1.0",
		"SELECT id, nth_value(x, 2) OVER (PARTITION BY id) AS x FROM a":                                             "2 2 2",
		"SELECT id, avg(x) OVER (PARTITION BY id ORDER BY k RANGE 1 PRECEDING) AS x FROM a":                         "1.5 1.5 2.0",
		"SELECT id, sum(DISTINCT k) OVER (PARTITION BY id) AS x FROM a":                                             "3 3 3",
		"SELECT id, string_agg(DISTINCT k::TEXT, '-') AS x FROM a GROUP BY id":                                      "1-2",
		"SELECT id, 0 AS y, y AS x FROM (SELECT id, x AS y FROM a) QUALIFY row_number() OVER (PARTITION BY id) = 1": "1",
		"SELECT id, mode(x) AS x FROM a GROUP BY id":                                                                "1",
		"SELECT id, list(x) OVER (PARTITION BY id)[1] AS x FROM a":                                                  "1 1 1",
		"SELECT id, x FROM a GROUP BY id, x QUALIFY row_number() OVER (PARTITION BY id ORDER BY count(*)) = 1":      "1",
		"SELECT id, (SELECT x FROM a o WHERE o.id = a.id LIMIT 1) AS x FROM a":                                      "1 1 1",
		"SELECT id, sum(x) + 9007199254740993 - 0.25 AS x FROM a GROUP BY id":                                       "9007199254740998.75",
	} {
		must(t, b.define(sql))
		for _, order := range []string{"x", "x DESC"} {
			_, err := b.db.Exec("DELETE FROM a; INSERT INTO a FROM (VALUES (1, 1, 1), (1, 1, 2), (1, 2, 3)) t(id, k, x) ORDER BY " + order)
			must(t, err)
			var got string
			must(t, b.db.QueryRow("SELECT string_agg(x, ' ' ORDER BY x) FROM v").Scan(&got))
			if got != want {
				t.Errorf("%s gave %s for rows sorted by %s, want %s", sql, got, order, want)
			}
		}
	}
}

// viewGrammar makes queries with the columns id, k and x, of which many leak.
var viewGrammar = map[string][]string{
	"query": {
		"SELECT <id> AS id, <col> AS k, <value> AS x FROM <table> l WHERE <test>",
		"SELECT * REPLACE (<value> AS x) FROM <table> l",
		"SELECT <side>id AS id, r.<col> AS k, <joined> AS x FROM <table> l <join> JOIN <table> r <on>",
		"SELECT id, l.k, max(m.x) OVER (PARTITION BY <side>id) AS x FROM <table> l <join> JOIN <table> r USING (id) <join> JOIN <table> m USING (id)",
		"SELECT l.* FROM <table> l <filtering> JOIN <table> r <on>",
		"SELECT l.id, r.k, l.x FROM <table> l, <table> r WHERE <match>",
		"SELECT l.id, l.k, r.x FROM <table> l, LATERAL (SELECT max(x) AS x FROM <table> r WHERE <match>) r",
		"SELECT id, first(k) AS k, sum(x) AS x FROM <table> GROUP BY <groups>",
		"SELECT max(id) AS id, k, sum(x) AS x FROM <table> GROUP BY k",
		"SELECT DISTINCT ON (<id>) * FROM <table>",
		"FROM <table> <set> FROM <table>",
		"FROM <table> ORDER BY ALL LIMIT 3",
	},
	"table":     {"a", "b", "a", "b", "a", "b", "(SELECT k AS id, k, y AS x FROM p)", "(SELECT k AS id, id AS k, x FROM a)", "(<query>)", "(<query>)", "(<query>)"},
	"id":        {"id", "id", "id", "k"},
	"col":       {"id", "k", "x"},
	"side":      {"l.", "r.", ""},
	"value":     {"x + k", "sum(x) OVER (PARTITION BY <id>)", "row_number() OVER (PARTITION BY <id>)", "(SELECT max(x) FROM <table> r WHERE <match>)"},
	"joined":    {"l.x + r.x", "count(*) OVER (PARTITION BY <side>id)"},
	"test":      {"x > 1", "<id> IN (SELECT <id> FROM <table>)", "id NOT IN (SELECT id FROM <table>)", "NOT EXISTS (FROM <table> r WHERE <match>)"},
	"match":     {"l.<id> = r.<id>", "r.id = l.id AND l.x <= r.x", "l.id = r.id OR l.k = r.k"},
	"join":      {"INNER", "LEFT", "RIGHT", "FULL"},
	"filtering": {"SEMI", "ANTI"},
	"on":        {"USING (id)", "USING (id)", "USING (k)", "USING (k, id)", "ON <match>"},
	"groups":    {"id", "ALL", "1", "id, k", "ROLLUP (id)"},
	"set":       {"UNION", "UNION ALL", "EXCEPT", "INTERSECT ALL", "UNION ALL BY NAME"},
}

var symbol = regexp.MustCompile(`<[a-z]+>`)

func expand(random *rand.Rand, text string, depth int) string {
	return symbol.ReplaceAllStringFunc(text, func(name string) string {
		choices := viewGrammar[strings.Trim(name, "<>")]
		if depth > 3 {
			choices = choices[:2]
		}
		return expand(random, choices[random.IntN(len(choices))], depth+1)
	})
}

func TestRemovingADeviceChangesOnlyItsOwnRowsOfAnAcceptedView(t *testing.T) {
	const views = 300
	b, random, accepted := newViewBench(t), rand.New(rand.NewPCG(1, 2)), 0
	for range views {
		if sql := expand(random, "<query>", 0); b.define(sql) == nil {
			accepted++
			b.requireIsolation(sql)
		}
	}
	t.Logf("%d of %d views were accepted", accepted, views)
	if accepted < views/10 {
		t.Error("too few views were accepted to test the proof")
	}
}

func FuzzProveView(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(func(t *testing.T, seed uint64) {
		b, sql := newViewBench(t), expand(rand.New(rand.NewPCG(seed, 0)), "<query>", 0)
		if b.define(sql) == nil {
			b.requireIsolation(sql)
		}
	})
}
