//go:build cgo

package engine

import (
	"database/sql"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/query/isolation"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// The tables all_a and all_b hold devices' rows, some without a device, and p is public.
// Values are few and also occur as ids, so that a wrong match changes the result.
const viewTables = `
CREATE TABLE all_a AS FROM (VALUES (1, 1, 1), (1, 2, 3), (2, 1, 2), (2, 1, 5), (3, 2, 9), (4, 3, 1), (NULL, 1, 2)) t(id, k, x);
CREATE TABLE all_b AS FROM (VALUES (1, 2, 4), (2, 1, 1), (2, 3, 2), (5, 1, 8), (5, 2, 3), (NULL, 2, 1)) t(id, k, x);
CREATE TABLE p AS FROM (VALUES (1, 2), (2, 2), (3, 1), (7, 4)) t(k, y)`

// A viewBench runs views on the tables a and b, which it fills from all_a and all_b.
type viewBench struct {
	*Engine
	t *testing.T
}

func newViewBench(t *testing.T) viewBench { return viewBenchOf(t, viewTables) }

func viewBenchOf(t *testing.T, tables string) viewBench {
	f := newFixture(t)
	f.exec(t, tables+"; CREATE TABLE a AS FROM all_a; CREATE TABLE b AS FROM all_b; SET threads = 1; "+viewSettings)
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

// fill replaces a and b with the result of a query, in which @ stands for all of their rows.
func (b viewBench) fill(query string) {
	_, err := b.db.Exec("CREATE OR REPLACE TABLE a AS " + strings.ReplaceAll(query, "@", "all_a") +
		"; CREATE OR REPLACE TABLE b AS " + strings.ReplaceAll(query, "@", "all_b"))
	must(b.t, err)
}

// rowsByDevice runs the view, and lists the hashes of each device's cells. Like a query, a hash sees no difference between equal values.
func (b viewBench) rowsByDevice(query string) (map[int]string, error) {
	b.fill(query)
	found := map[int]string{}
	const hashes = "SELECT id, list(h ORDER BY h)::TEXT FROM (SELECT id, row(*COLUMNS(*)) AS h FROM (SELECT id, hash(COLUMNS(*)) FROM v)) GROUP BY id"
	err := b.db.each(b.t.Context(), hashes, func(rows *sql.Rows) error {
		var device sql.Null[int]
		var cells string
		err := rows.Scan(&device, &cells)
		if device.Valid && device.V < firstCopy {
			found[device.V] = cells
		}
		return err
	})
	return found, err
}

// firstCopy is the lowest id of the devices that are copies of others.
const firstCopy = 100

// isolationFault runs the view on each device alone, on all in two orders, and among so many copies
// that DuckDB joins them in another way. Each run must succeed, and give each device the same rows.
func (b viewBench) isolationFault() error {
	defer b.fill("FROM @")
	var devices []any
	must(b.t, b.db.QueryRow("SELECT list(id) FROM (SELECT id FROM all_a UNION SELECT id FROM all_b) WHERE id IS NOT NULL").Scan(&devices))
	want := map[int]string{}
	for _, device := range devices {
		alone, err := b.rowsByDevice(fmt.Sprint("FROM @ WHERE id = ", device))
		if err != nil {
			return fmt.Errorf("device %v alone: %w", device, err)
		}
		maps.Copy(want, alone)
	}
	for _, query := range []string{
		"FROM @", "FROM @ ORDER BY rowid DESC",
		fmt.Sprintf("SELECT t.* REPLACE ((id + %d * range)::INTEGER AS id) FROM @ t, range(length('@') + 9 * ('@' = 'all_a')::INTEGER) ORDER BY hash(t.rowid, range)", firstCopy),
	} {
		got, err := b.rowsByDevice(query)
		if err != nil {
			return fmt.Errorf("%s: %w", query, err)
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("%s gives other rows than each device alone", query)
		}
	}
	return nil
}

func (b viewBench) requireIsolation(sql string) {
	if err := b.isolationFault(); err != nil {
		b.t.Errorf("%s\n%v", sql, err)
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
SELECT id, a::TEXT AS whole, s.f, a.s.f AS g FROM (SELECT *, {f: k} AS s FROM a) a
SELECT id, json_extract(j, 'f') AS f, j ->> 'f' AS g, unnest(json_keys(j)) AS name FROM (SELECT id, '{"f": ' || x || '}' AS j FROM a)
SELECT id, sum(n) AS n, sum(n) / count(*) AS m, stddev(n) AS s, median(n::DOUBLE) AS h FROM (SELECT id, k, sum(x) AS n FROM a GROUP BY id, k) GROUP BY id
SELECT id, lower(k::TEXT) || '!' AS name, CASE WHEN sum(x) > 3 THEN 'many' ELSE 'few' END AS n FROM a GROUP BY id, lower(k::TEXT)
SELECT id, x - lag(x, 1, 0) OVER (PARTITION BY id ORDER BY x) AS step, x / sum(x) OVER (PARTITION BY id) AS part, (x / 2)::TEXT || ' GB' AS size FROM a
SELECT id, max(t) - min(t) AS lasted, date_diff('days', min(t), max(t)) AS n FROM (SELECT id, DATE '2027-01-31' + INTERVAL (x) MONTH AS t FROM a) GROUP BY id
SELECT id, extract(epoch FROM max(d)) AS s FROM (SELECT id, to_timestamp(x) - lag(to_timestamp(x)) OVER (PARTITION BY id ORDER BY x) AS d FROM a) GROUP BY id
SELECT id, time_bucket(INTERVAL 2 SECOND, to_timestamp(x)) AS t, lpad(x::TEXT, 3, '0') AS n, regexp_extract(x::TEXT, '([1-3])', 1) AS r FROM a WHERE x NOT IN (2, 9)
SELECT id, (SELECT count(*) FROM b WHERE b.id = a.id AND b.x > a.x) AS n, (SELECT y FROM p WHERE p.k = a.x) AS y FROM a
SELECT a.id, b.x, y FROM a LEFT JOIN b ON a.id = b.id AND b.x BETWEEN a.k AND a.x + 2 JOIN p ON a.x BETWEEN p.k AND p.y
WITH c AS (FROM p) SELECT id, x + (SELECT max(y) FROM c WHERE c.k = a.k) AS m FROM a
SELECT id, lag(k) OVER w AS before, lead(k) OVER w AS after FROM a FULL JOIN b USING (id, k) WINDOW w AS (PARTITION BY id ORDER BY k)
SELECT id, row_number() OVER (PARTITION BY id ORDER BY x) AS up, row_number() OVER (PARTITION BY id ORDER BY -x) AS down FROM a GROUP BY id, x
SELECT id, "a""b", "select", u FROM a t(id, "a""b", "select"), unnest([1]) u
SELECT id, x * 1e0 / 3 AS d, x * 0.1e0 AS e, 'it''s' AS "a ""b", - -x AS n FROM a
SELECT id, count(*) AS n FROM a FULL JOIN b USING (id) GROUP BY id
SELECT coalesce(a.id, b.id) AS id FROM a FULL JOIN b ON a.id = b.id
SELECT id, count(*) AS n FROM a FULL JOIN b USING (id) FULL JOIN a c USING (id) GROUP BY id
SELECT b.id, y FROM p RIGHT JOIN b USING (k)
SELECT a.id, b.x FROM a, b, p WHERE b.id = a.id AND a.k = p.k
SELECT id, x * rate AS y FROM a JOIN (VALUES (1, 0.5), (2, -0.25), (3, 10.125)) rates(k, rate) USING (k)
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
FROM a WHERE id IN (SELECT id FROM b JOIN p USING (k) GROUP BY id HAVING count(*) > 1)
SELECT id, n FROM (SELECT id, k % 2 AS odd FROM a GROUP BY id, odd) JOIN (SELECT id, k % 2 AS odd, count(*) AS n FROM b GROUP BY id, odd) USING (id, odd)
SELECT id, m FROM a, LATERAL (SELECT x AS m FROM b WHERE b.id = a.id ORDER BY x LIMIT 1)
SELECT id, n, range FROM a, unnest([k, x]) u(n), range(2)
SELECT id, unnest(string_split('a b', ' ')) AS word, name FROM a JOIN (VALUES (1, 'one')) names(k, name) USING (k)
SELECT * EXCLUDE (k) REPLACE (x + 1 AS x) FROM a
SELECT * RENAME (id AS other, id_1 AS id) FROM (SELECT * EXCLUDE (b.k) FROM a JOIN b ON a.id = b.id)
SELECT id, CASE WHEN x BETWEEN 1 AND 2 THEN TRY(ln(x)) END AS l, [x + 1][1] AS n, {f: k}.f AS f, nullif(x, 1) AS z FROM a WHERE hash(id) % 2 = 0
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
	// These would never end if the work grew exponentially with the depth of an expression.
	for _, format := range []string{"SELECT id, 'a'%s AS y FROM a", "SELECT id, (SELECT max(y) FROM p WHERE a.x%s > '1') AS y FROM a", "SELECT id, max(x)%s AS y FROM a GROUP BY id"} {
		must(t, b.define(fmt.Sprintf(format, strings.Repeat(" || 'b'", 40))))
	}
}

// In each of these views, DuckDB by itself would bind a name to a hidden column or an implicit alias.
func TestANameThatTheProofTakesForTheDeviceRunsAsTheDevice(t *testing.T) {
	b := newViewBench(t)
	for sql := range strings.Lines(`SELECT id, id AS RowID, max(x) OVER (PARTITION BY rowid) AS m FROM (FROM a)
SELECT id, id AS unnamed_subquery, max(x) OVER (PARTITION BY unnamed_subquery) AS m FROM a, (SELECT 1 AS z)
SELECT id, id AS user, max(x) OVER (PARTITION BY user) AS m FROM a
SELECT id, (SELECT max(x) FROM b WHERE b.id = current_schema) AS m FROM (SELECT id, id AS current_schema FROM a)`) {
		if err := b.define(sql); err == nil {
			b.requireIsolation(sql)
		} else if !strings.Contains(err.Error(), "Binder Error") {
			t.Errorf("%s gave %v", sql, err)
		}
	}
}

// DuckDB runs a subquery once for equal values. Every device's i is equal to zero, but not all have one sign.
func TestASubqueryNeverGetsAnotherDevicesEqualValue(t *testing.T) {
	b := newViewBench(t)
	table := strings.NewReplacer("@", "(SELECT *, (x - 1.5)::DOUBLE * 0 AS i FROM a) a")
	for sql := range strings.Lines(table.Replace(`SELECT id, j::TEXT AS m FROM @, unnest([i]) u(j)
SELECT id, j::TEXT AS m FROM (FROM @) FULL JOIN (SELECT id FROM b) USING (id), unnest([i]) u(j)
SELECT id, (SELECT max(y) FROM p WHERE k = length(i::TEXT) - 2) AS m, (SELECT count(*) FROM p WHERE k < 1 / i) AS n FROM @
SELECT id FROM @ WHERE 2 IN (SELECT y FROM p WHERE k + 1 = length(concat(i)))
SELECT id, (SELECT count(*) FROM p WHERE k < i ^ -1) AS m FROM @ GROUP BY id, i
SELECT a.id FROM b JOIN @ ON a.id = b.id AND EXISTS (FROM p WHERE k = length(i::TEXT))`)) {
		if err := b.define(sql); err != nil {
			t.Errorf("%s gave %v", sql, err)
			continue
		}
		b.requireIsolation(sql)
	}
	b.requireRefusal(table.Replace(`SELECT id, (SELECT i::TEXT) AS m, (SELECT 1 / i) AS n, (SELECT i ^ -1) AS o, (SELECT concat(i)) AS q FROM @
SELECT id, j::TEXT AS m, (SELECT i::TEXT) AS n FROM (FROM @) FULL JOIN (SELECT id FROM b) USING (id), unnest([i]) u(j)
SELECT id, j FROM @, (VALUES (i::TEXT)) u(j)
SELECT id FROM @ WHERE 1 IN (SELECT length(i::TEXT) - 2)
SELECT id, i * 1 AS w, (SELECT w::TEXT) AS m FROM @
SELECT id, (SELECT i::TEXT) AS m FROM @ GROUP BY id, i
SELECT coalesce(id, id) AS id, max((SELECT length(i::TEXT) - 2)) AS m FROM @ GROUP BY 1
SELECT coalesce(id, id, id) AS id, max((SELECT length(i::TEXT) - 2)) AS m FROM @ GROUP BY ALL
SELECT coalesce(a.id, a.id) AS id, max((SELECT length(i::TEXT) - 2)) AS m FROM @ LEFT JOIN b ON a.id = b.id AND b.x > 9 GROUP BY 1, b.id
SELECT id, (SELECT (SELECT i::TEXT)) AS m FROM @
SELECT id, (SELECT max(j) FROM @, unnest([i::TEXT]) u(j) WHERE a.id = b.id) AS m FROM b
SELECT id, (SELECT i::TEXT UNION SELECT i::TEXT) AS m FROM @ FULL JOIN b USING (id)
SELECT a.id FROM b JOIN @ ON a.id = b.id AND (SELECT length(i::TEXT) - 2) = a.x
SELECT id, (SELECT (SELECT j::TEXT) FROM (SELECT i AS j)) AS m FROM @
SELECT id, (SELECT max(j) FROM (SELECT i FROM @ WHERE a.id = b.id), unnest([i::TEXT]) u(j)) AS m FROM b
SELECT a.id, m FROM @, LATERAL (SELECT d, (SELECT j::TEXT) AS m FROM (SELECT b.id AS d, i AS j FROM b)) WHERE d = a.id`), onlyInWhere)
}

const onlyInWhere = "may use the outer row only in its WHERE"

func TestOnlyTheSimplestFormsOfSubqueriesAndWindowsAreAccepted(t *testing.T) {
	b := newViewBench(t)
	for want, views := range map[string]string{
		onlyInWhere: `FROM a WHERE EXISTS (FROM b JOIN p USING (k) WHERE b.id = a.id)
FROM a WHERE EXISTS (FROM (FROM b WHERE b.id = a.id))
FROM a WHERE EXISTS (FROM b WHERE b.id = a.id UNION FROM b WHERE b.id = a.id)
FROM a WHERE EXISTS (SELECT k FROM b WHERE b.id = a.id GROUP BY k)
FROM a WHERE EXISTS (SELECT DISTINCT k FROM b WHERE b.id = a.id)
FROM a WHERE EXISTS (FROM b WHERE b.id = a.id AND b.k IN (SELECT k FROM p))
FROM a WHERE EXISTS (FROM unnest([a.k]))
SELECT id, (SELECT max(a.x) FROM b WHERE b.id = a.id) AS m FROM a GROUP BY id
SELECT id, (SELECT x FROM b WHERE b.id = a.id ORDER BY abs(b.k - a.k) LIMIT 1) AS m FROM a
SELECT id, r FROM a, LATERAL (SELECT row_number() OVER () AS r FROM b WHERE b.id = a.id)
SELECT id, u FROM a, LATERAL (SELECT unnest([k]) AS u FROM b WHERE b.id = a.id)
SELECT id FROM a CROSS JOIN (p JOIN unnest([a.x]) u(j) ON j = y)`,
		"rename the alias": `SELECT id, (SELECT max(x + y) AS x FROM p JOIN p q USING (k, y)) AS m FROM a
SELECT id, m FROM a, (SELECT 1 AS x, count(*) AS m FROM p GROUP BY k < x + 0)
SELECT id, m FROM (SELECT id, {f: x} AS s FROM a), (SELECT DISTINCT {f: 1} AS s, s.f AS m FROM p)`,
		"must hold the current row": `SELECT id, sum(x) OVER (PARTITION BY id ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) AS y FROM a
SELECT id, sum(x) OVER (PARTITION BY id ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS y FROM a
SELECT id, sum(x) OVER (PARTITION BY id ROWS 1 PRECEDING EXCLUDE CURRENT ROW) AS y FROM a`,
		"move it into OVER":         "SELECT id, first_value(x ORDER BY k) OVER (PARTITION BY id) AS y FROM a",
		"not supported in a window": "SELECT id, sum(DISTINCT k) OVER (PARTITION BY id) AS y FROM a",
		"leave out ALL":             "FROM a EXCEPT ALL FROM b\nFROM a INTERSECT ALL FROM b",
		"a cast to a list": `SELECT id, {"1": s, "01": s}::MAP(INTEGER, INTEGER) AS y FROM (SELECT id, CASE WHEN x = 9 THEN 'bad' ELSE '1' END AS s FROM a)
SELECT id, [x::TEXT]::TIMESTAMPTZ[] AS y FROM a
SELECT id, {f: x::TEXT}::STRUCT(f TIMESTAMPTZ) AS y FROM a
SELECT id, x::VARIANT AS y FROM a`,
	} {
		b.requireRefusal(views, want)
	}
}

func TestOneDevicesTimeZoneIsNeverAppliedToAnothersText(t *testing.T) {
	b := newViewBench(t)
	const view = "SELECT id, %s AS m FROM (SELECT id, '2027-01-01 00:00:00' || CASE WHEN id = 1 THEN ' Asia/Tokyo' ELSE '' END AS s FROM a)"
	for _, value := range []string{
		"TRY_CAST(s AS TIMESTAMPTZ)", "[s::TIMESTAMPTZ]",
		"s = TIMESTAMPTZ '2027-01-01'", "max(s::TIMESTAMPTZ) OVER (PARTITION BY id)",
		"strptime(s, '%Y-%m-%d %H:%M:%S %Z')", "EXISTS (FROM p WHERE s::TIMESTAMPTZ IS NULL)",
	} {
		if err := b.define(fmt.Sprintf(view, value)); !strings.Contains(fmt.Sprint(err), "one device's time zone") {
			t.Errorf("%s gave %v", value, err)
		}
	}
}

func TestViewsThatCouldFailOrTellEqualValuesApartAreRefused(t *testing.T) {
	b := newViewBench(t)
	for want, views := range map[string]string{
		"1 month equals 30 days": `SELECT id, min(i)::TEXT y FROM (SELECT a.id, CASE WHEN (a.k + p.k) % 2 = 0 THEN to_days(30) ELSE to_months(1) END i FROM a JOIN p ON p.k % 2 = a.id % 2 OR p.k = 3) GROUP BY id
SELECT id, max(to_days(x))::TEXT AS y FROM a GROUP BY id
SELECT id, to_days(x)::TEXT AS y FROM a GROUP BY id, to_days(x)
SELECT id, i::TEXT AS y FROM a, unnest([to_days(x)]) u(i)
SELECT id, lag(to_days(x)) OVER (PARTITION BY id)::TEXT AS y FROM a
SELECT id, list_sort([to_days(30), to_months(x)])::TEXT AS y FROM a
SELECT id, {f: to_days(x)} AS y FROM a
SELECT id, (SELECT to_days(y) FROM p WHERE p.k = a.k)::TEXT AS y FROM a`,
		"0.0 from -0.0": `SELECT id, [x / 2]::TEXT AS y FROM a
SELECT id, string_agg(x / 2, ',') AS y FROM a GROUP BY id
SELECT id, array_to_string([x / 2], ',') AS y FROM a
SELECT id, x / 2 AS y FROM a UNION ALL SELECT id, 'text' FROM a`,
		"is not supported; use text": "SELECT id, x::TEXT::TIMETZ AS y FROM a\nSELECT id, [x]::INTEGER[1] AS y FROM a\nSELECT id, x::TEXT::ENUM('1') AS y FROM a",
		"write the cast out": `SELECT id FROM a JOIN p ON a.k::TEXT = p.k
SELECT id FROM a WHERE x::TEXT
SELECT id FROM a WHERE DATE '2027-01-01' + k IN (SELECT to_timestamp(k) FROM p)
SELECT id, lag(x, 1, 'none') OVER (PARTITION BY id) AS y FROM a
SELECT id, round(x::DECIMAL(1, 0), -1) AS y FROM a UNION ALL SELECT id, 0.5 FROM a
SELECT id, x::HUGEINT AS y FROM a UNION ALL SELECT id, 0.5 FROM a`,
		"is not safe on every row": `SELECT id, regexp_extract(x::TEXT, '\C') AS y FROM a
SELECT id, regexp_extract_all(x || 'éa', '\B.?') AS y FROM a
SELECT id, strftime(to_timestamp(x), '%n and more') AS y FROM a
SELECT id, regexp_matches('a', x::TEXT) AS y FROM a
SELECT id, date_part(x::TEXT, DATE '2027-01-01') AS y FROM a
SELECT id, date_part('timezone', DATE '2027-01-01' + x) AS y FROM a
SELECT id, lpad('a', x, 'b') AS y FROM a
SELECT id, ntile(x) OVER (PARTITION BY id) AS y FROM a
SELECT id, time_bucket(to_days(x), DATE '2027-01-01') AS y FROM a`,
		"at most 18 digits": `SELECT id, quantile_disc(x, 0.9999999999999999999999999999999999999) AS y FROM a, range(20) WHERE x = 9 OR range = 0 GROUP BY id
SELECT id, percentile_disc(0.9999999999999999999999999999999999999) WITHIN GROUP (ORDER BY x) AS y FROM a GROUP BY id
SELECT id, percentile_disc([0.9999999999999999999999999999999999999]) WITHIN GROUP (ORDER BY x) AS y FROM a GROUP BY id`,
		"is not valid":               "SELECT id, regexp_replace(x::TEXT, '(', '') AS y FROM a\nSELECT id, time_bucket(INTERVAL 0 DAY, to_timestamp(x)) AS y FROM a",
		"use hour, minute":           "SELECT id, dayofweek(to_days(x)) AS y FROM a\nSELECT id, date_part('year', to_timestamp(x)::TIME) AS y FROM a",
		"convert it with ::DOUBLE":   "SELECT id, avg(to_timestamp(x)) AS y FROM a GROUP BY id\nSELECT id, median(x::HUGEINT) AS y FROM a GROUP BY id",
		"with 2 arguments":           "SELECT id, min(x, k) AS y FROM a GROUP BY id",
		"size of a range":            "FROM a, range(x)\nFROM a, range(1, 5, 0)",
		"that is not negative":       "SELECT id, sum(x) OVER (PARTITION BY id ROWS k PRECEDING) AS y FROM a\nSELECT id, (SELECT k FROM p LIMIT (SELECT -1)) AS y FROM a",
		"RANGE or GROUPS":            "SELECT id, avg(x) OVER (PARTITION BY id ORDER BY k RANGE 1 PRECEDING) AS y FROM a",
		"inequality of intervals":    "WITH c AS (SELECT id, to_timestamp(x) - to_timestamp(k) AS d FROM a) FROM c SEMI JOIN c o ON c.id = o.id AND c.d < o.d",
		"only as IN":                 "FROM a WHERE x >= ANY (SELECT k FROM p)",
		"computed constant":          "SELECT id, sum(0.1e0) AS y FROM a GROUP BY id, 0.1e0",
		"lambdas":                    "SELECT id, x::TEXT::JSON -> 'f' AS y FROM a",
		"safe on any value":          "SELECT id, repeat('a', x) AS y FROM a\nSELECT id, signbit(x) AS y FROM a\nSELECT id, hushgram_unsigned(x) AS y FROM a\nSELECT id, list_transform([x], v -> v) AS y FROM a",
		"fails on a row that is not": "FROM a, json_each(x::TEXT)",
		"unnest only lists":          "SELECT id, unnest({f: k}) AS f FROM a",
	} {
		b.requireRefusal(views, want)
	}
}

// Without its refusal, the first view of each kind fails on, or gives a device other rows beside, some other device.
func TestViewsThatDuckDBRunsDifferentlyBesideOtherDevicesAreRefused(t *testing.T) {
	b := newViewBench(t)
	for want, views := range map[string]string{
		"WITH c is inside": `SELECT id, z FROM a, LATERAL (WITH c AS (FROM b WHERE b.id = a.id) SELECT y FROM p WHERE k NOT IN (SELECT nullif(x, 8) FROM c)) t(z)
FROM a WHERE EXISTS (FROM (WITH c AS MATERIALIZED (SELECT a.x) FROM c))
SELECT id, (SELECT 1 UNION (WITH c AS (SELECT a.x) FROM c)) AS y FROM a`,
		"identical rows": `SELECT id, row_number() OVER (PARTITION BY id ORDER BY k) AS r, row_number() OVER (PARTITION BY id ORDER BY k DESC) AS s FROM a, (SELECT 1 AS z FROM range(30))
SELECT id, lag(x) OVER (PARTITION BY id) AS r FROM a QUALIFY count(*) OVER (PARTITION BY id, k ROWS 1 PRECEDING) = 1
SELECT id, lag(x) OVER w AS r, lead(x) OVER w AS s FROM a WINDOW w AS (PARTITION BY id ORDER BY (SELECT y FROM p WHERE p.k = a.k))
SELECT id, lag(x) OVER (PARTITION BY id ORDER BY coalesce(k, 1)) AS r, lag(x) OVER (PARTITION BY id ORDER BY coalesce(k, 2)) AS s FROM a`,
		"move it into OVER": `SELECT id, percent_rank(ORDER BY x) OVER (PARTITION BY id ORDER BY k ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING) AS y FROM a
SELECT id, ntile(3 ORDER BY x) OVER (PARTITION BY id ORDER BY k ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING) AS y FROM a
SELECT id, lag(x ORDER BY x) OVER (PARTITION BY id ROWS BETWEEN 1 PRECEDING AND 3 PRECEDING) AS y FROM a`,
	} {
		b.requireRefusal(views, want)
	}
}

// As JSON, one device's unprintable time made the lists of all rows beside it missing.
func TestAListIsConvertedOnlyIfNoItemCanFail(t *testing.T) {
	b := newViewBench(t)
	const view = "SELECT id, %s AS y FROM (SELECT id, x, make_timestamp(CASE WHEN x = 9 THEN -9223372036854775806 ELSE 0 END) AS t FROM a)"
	for _, value := range []string{"[t]::JSON", "TRY_CAST({f: [t]} AS JSON)", "[x]::JSON", "[t]::TEXT", "[t::DATE] = [t]"} {
		b.requireRefusal(fmt.Sprintf(view, value), "converting a whole list")
	}
	for _, value := range []string{"t::JSON", "{f: t}::JSON", "[x]::TEXT", "array_to_string([x], ',')", "list_contains([x], x::BIGINT)", "[t][1]::TEXT"} {
		must(t, b.define(fmt.Sprintf(view, value)))
		b.requireIsolation(fmt.Sprintf(view, value))
	}
}

// DuckDB's ILIKE fails, past any TRY, on a pattern that ends in a NUL character.
func TestANULCharacterInOneDevicesTextMakesNoViewFail(t *testing.T) {
	b := viewBenchOf(t, `CREATE TABLE all_a AS SELECT 1 AS id, s, pattern FROM unnest(['ab', 'a' || chr(0), chr(0)]) t(s), unnest(['a' || chr(0), chr(0), '%' || chr(0)]) u(pattern);
		CREATE TABLE all_b AS SELECT 1 AS id; CREATE TABLE p AS SELECT 1 AS k`)
	b.requireRefusal(`FROM a WHERE s ILIKE pattern
FROM a WHERE s NOT ILIKE ('"a\u0000"' ->> '$')`, "a computed or long pattern")
	b.requireRefusal("FROM a WHERE s ILIKE 'a\x00'\nFROM a WHERE s ILIKE E'a\\x00'\nFROM a WHERE s ILIKE U&'a\\0000'", "")
	must(t, b.define("FROM a WHERE s ILIKE 'A_' OR contains(lower(s), lower(pattern))"))
	b.requireIsolation("ILIKE and its replacement")
	for name, signature := range isolation.Scalars {
		sql := "SELECT id, " + identifier(name) + "(s, pattern) AS y FROM a"
		if signature != "__" || b.define(sql) != nil {
			continue
		}
		if _, err := b.db.Exec("FROM v"); err != nil {
			t.Errorf("%s gave %v", sql, err)
		}
	}
}

// DuckDB recurses at each % that the text lets it reach, so one device's text could overflow the stack.
func TestAPatternOfLikeMustBeShortAndWrittenOut(t *testing.T) {
	b := newViewBench(t)
	const view = "FROM a WHERE lpad('', 10000, CASE WHEN x = 9 THEN 'a' END) %s %s"
	longest := strings.Repeat("_%", 500)
	for _, operator := range []string{"LIKE", "NOT LIKE", "ILIKE", "NOT ILIKE"} {
		for _, pattern := range []string{"k::TEXT", "lpad('', 10000, '%a')", Literal(longest + "a")} {
			b.requireRefusal(fmt.Sprintf(view, operator, pattern), "a computed or long pattern")
		}
		must(t, b.define(fmt.Sprintf(view, operator, Literal(longest))))
		b.requireIsolation(operator)
	}
}

// In an object with an empty key, looking up a computed key that ends in a backslash is an internal error in DuckDB.
func TestAPathIntoJSONMustBeWrittenOut(t *testing.T) {
	b := newViewBench(t)
	const view = `SELECT id, %s AS y FROM (SELECT *, ('{"": 0, "f": [' || x || ']}')::JSON AS j, CASE WHEN x = 9 THEN 'f\' ELSE 'f' END AS name FROM a)`
	for _, value := range []string{"j[name]", "j['f'][k]", "j['$.' || name]", "(SELECT count(*) FROM p WHERE j[name] IS NULL)"} {
		b.requireRefusal(fmt.Sprintf(view, value), "a computed key or index")
	}
	for _, value := range []string{"j['f'][0]", "j['f'][-1]", "(j).f", "json_extract(j, 0)", "json_extract(j, '$.f[*]')", "[j][k]"} {
		must(t, b.define(fmt.Sprintf(view, value)))
		b.requireIsolation(value)
	}
}

// Each width is valid or NULL as it is written, and zero once it is guarded. TRY does not catch the error of a zero width.
func TestAConstantIsProbedAsItWillRun(t *testing.T) {
	b := newViewBench(t)
	const view = "SELECT id, time_bucket(%s, CASE WHEN x = 9 THEN to_timestamp(x) END) AS y FROM a"
	for _, width := range []string{
		"TRY(to_days(coalesce('x'::INTEGER, 0)))",
		"to_days(CASE WHEN 1e0 / (-1e0 * 0) < 0 THEN 1 ELSE 0 END)",
	} {
		b.requireRefusal(fmt.Sprintf(view, width), "a pattern or a width is not valid")
	}
	for _, width := range []string{"'1 day'", "INTERVAL '6 hours'", "2 * INTERVAL 1 WEEK"} {
		must(t, b.define(fmt.Sprintf(view, width)))
		b.requireIsolation(width)
	}
}

// DuckDB would repeat m for each column of a, and the second m would take the place of id.
func TestAStarInASortKeyCannotShiftAColumnIntoTheDevicesPlace(t *testing.T) {
	b := newViewBench(t)
	b.requireRefusal(`SELECT id, m FROM (SELECT first(x ORDER BY COLUMNS(*)) AS m, id FROM a GROUP BY id)
SELECT id, sum(m) AS s FROM (SELECT max(k ORDER BY ALL) AS m, id FROM a GROUP BY id) GROUP BY id
SELECT DISTINCT ON (id) id, unnest([k, x]) AS u FROM a ORDER BY k, COLUMNS(*)`, "not supported inside an expression")
	must(t, b.define("SELECT DISTINCT ON (id) id, x FROM a ORDER BY ALL DESC"))
	var got string
	if err := b.db.QueryRow("SELECT list(x ORDER BY id)::TEXT FROM v WHERE id < 3").Scan(&got); err != nil || got != "[3, 5]" {
		t.Errorf("ORDER BY ALL DESC kept %s, %v", got, err)
	}
}

func (b viewBench) requireRefusal(views, want string) {
	for sql := range strings.Lines(views) {
		if err := b.define(sql); err == nil || !strings.Contains(err.Error(), want) {
			b.t.Errorf("%s gave %v, want %q", sql, err, want)
		}
	}
}

// DuckDB corrupts its memory if such a COALESCE is directly inside a TRY.
func TestACoalesceThatFailsOnSomeOfManyRowsIsSafe(t *testing.T) {
	b := viewBenchOf(t, `CREATE TABLE all_a AS SELECT range AS id, CASE WHEN id % 100 = 0 THEN 'bad' ELSE id::TEXT END AS s, id::INTEGER AS n,
		CASE WHEN id % 100 = 0 THEN DATE '9999-01-01' ELSE DATE '2027-01-01' END AS d, NULL::TIMESTAMP_NS AS t FROM range(5000);
		CREATE TABLE all_b AS SELECT 1 AS id; CREATE TABLE p AS SELECT 1 AS k`)
	must(t, b.define("SELECT id, TRY(coalesce(s::INTEGER, n)) AS x, TRY(s::INTEGER * 2) AS z, coalesce(t, d, NULL) AS y FROM a"))
	for query, want := range map[string]int{"SELECT count(y) FROM v": 4950, "SELECT count(x + z) FROM (" + b.defined["v"].strict + ")": 4950} {
		var got int
		if err := b.db.QueryRow(query).Scan(&got); err != nil || got != want {
			t.Errorf("%s gave %d, %v", query, got, err)
		}
	}
}

// Each value fails, or is too large to add up, for device 3 alone, whose x is 9.
func TestAnOperationThatFailsOnARowGivesNull(t *testing.T) {
	b := newViewBench(t)
	for value := range strings.Lines(`max((x * 20)::TINYINT)
max(x * 300000000 + x * 300000000 // 9)
max(x) * 300000000
max(ln(9 - x))
max(CASE WHEN x = 9 THEN 'bad' ELSE '1' END::INTEGER)
max(CASE WHEN x = 9 THEN 'bad' ELSE '1' END IN (1, 2, 3, 4, 5, 6, 7, 8))
max(strptime((x + 4)::TEXT, '%m'))
max(DATE '2027-01-01' + INTERVAL (x * 40000) YEAR)
max((CASE WHEN x = 9 THEN '{' ELSE '[1]' END) ->> 0)
max((SELECT y FROM p WHERE p.k = 1 OR a.x = 9))
sum(CASE WHEN x = 9 THEN 170141183460469231731687303715884105727 ELSE x END)
var_pop(CASE WHEN x = 9 THEN 1e308 ELSE x END)`) {
		if err := b.define("SELECT id, " + value + " AS y FROM a, range(2) GROUP BY id"); err != nil {
			t.Errorf("%s gave %v", value, err)
			continue
		}
		var missing string
		if err := b.db.QueryRow("SELECT list(id)::TEXT FROM v WHERE y IS NULL").Scan(&missing); err != nil || missing != "[3]" {
			t.Errorf("%s is missing for the devices %s: %v", value, missing, err)
		}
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
		"ROLLUP": `SELECT id, sum(x) AS s FROM a GROUP BY ROLLUP (id)
SELECT id, r, n FROM a, (SELECT row_number() OVER () AS r, count(*) AS n FROM p GROUP BY CUBE (nullif(k, 1), nullif(y, 1)))`,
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
SELECT unnest({id: k}), id FROM a
SELECT s.id FROM (SELECT {id: k} AS s FROM a)
SELECT id, k FROM a UNION ALL SELECT k, id FROM b
SELECT id FROM a UNION ALL SELECT k FROM p
SELECT k_1 AS id FROM (SELECT k, k, id AS k_1 FROM a)
SELECT coalesce(b.id, a.k) AS id FROM a LEFT JOIN b USING (id)`,
		"reads no table":      "SELECT k AS id FROM p",
		"COLUMNS":             "SELECT COLUMNS('id|k') FROM a\nSELECT id, hash(*COLUMNS(*)) AS h FROM a",
		"hides a table":       "WITH p AS (FROM b) SELECT a.id FROM a, p",
		"WITH RECURSIVE":      "WITH RECURSIVE r AS (FROM a UNION FROM r) FROM r",
		"POSITIONAL JOIN":     "FROM a POSITIONAL JOIN p",
		"ASOF JOIN":           "FROM a ASOF JOIN b USING (k, id)",
		"COLLATE":             "SELECT id, max(k::TEXT COLLATE nocase) AS m FROM a GROUP BY id",
		"PIVOT":               "FROM a PIVOT (sum(x) FOR k IN (1, 2))",
		"orders":              "FROM a, unnest([k] ORDER BY (SELECT max(x) FROM b))",
		"ORDINALITY":          "FROM a, unnest([k]) WITH ORDINALITY",
		"its arguments alone": "SELECT id, random() AS r FROM a\nSELECT id, stats(x) AS s FROM a\nSELECT id, error(x::TEXT) AS e FROM a",
		"stored answer":       "SELECT id, now() AS t FROM a\nSELECT id, current_time AS t FROM a",
		"declare each file":   "FROM a, duckdb_tables()\nFROM a, duckdb_tables\nFROM main.a\nFROM query_table('a')",
	} {
		b.requireRefusal(views, want)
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
		"SELECT id, nth_value(x, 2) OVER (PARTITION BY id) AS x FROM a":                                             "2 2 2",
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

// TRY checks a map's keys for repeats only after some row, perhaps another device's, has failed.
func TestAComputedMapIsRefused(t *testing.T) {
	b := viewBenchOf(t, `CREATE TABLE all_a AS SELECT 1 AS id, MAP {'1': 1} AS m, MAP {1: 1} AS n; CREATE TABLE all_b AS SELECT 1 AS id; CREATE TABLE p AS SELECT 1 AS k`)
	b.requireRefusal("SELECT id, CASE WHEN id = 1 THEN m END AS y FROM a", "a computed MAP")
	must(t, b.define("SELECT id, m['1'] AS y FROM a"))
}
