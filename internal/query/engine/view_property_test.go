//go:build cgo

package engine

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/query/isolation"
)

// Run these tests with many rounds whenever DuckDB is upgraded or a function is added.
var viewRounds = flag.Uint64("view-rounds", 1, "how many seeds the tests of random views use")

// viewGrammar makes queries with the columns id, k and x, of which many leak.
var viewGrammar = map[string][]string{
	"query": {
		"SELECT <id> AS id, <col> AS k, <value> AS x FROM <table> l WHERE <test>",
		"SELECT * REPLACE (<value> AS x) FROM <table> l",
		"SELECT <side>id AS id, r.<col> AS k, <joined> AS x FROM <table> l <join> JOIN <table> r <on>",
		"SELECT id, l.k, max(m.x) OVER (PARTITION BY <side>id) AS x FROM <table> l <join> JOIN <table> r USING (id) <join> JOIN <table> m USING (id)",
		"SELECT l.* FROM <table> l <filtering> JOIN <table> r <on>",
		"SELECT l.id, r.k, l.x FROM <table> l, <table> r WHERE <match>",
		"SELECT l.id, l.k, r.x FROM <table> l, LATERAL (SELECT <aggregate> AS x FROM <table> r WHERE <match>) r",
		"SELECT id, first(k) AS k, <aggregate> AS x FROM <table> GROUP BY <groups>",
		"SELECT l.id, count(*) AS k, <aggregate> AS x FROM (SELECT id, x * y AS x FROM <table> l JOIN p ON p.k % 2 = l.id % 2 OR p.k = 3) l GROUP BY l.id",
		"SELECT id, 1 AS k, <scalar> AS x FROM <table> GROUP BY id, x",
		"SELECT id, k, <scalar> AS x FROM (SELECT id, k, u.x FROM <table> l, unnest([l.x, -l.x]) u(x))",
		"SELECT max(id) AS id, k, sum(x) AS x FROM <table> GROUP BY k",
		"SELECT DISTINCT ON (<id>) * FROM <table>",
		"WITH c AS (FROM <table>) FROM c <set> FROM c WHERE <scalar> > 0",
		"FROM <table> <set> FROM <table>",
		"FROM <table> ORDER BY ALL LIMIT 3",
	},
	"table": {"a", "b", "a", "b", "a", "b", "(SELECT k AS id, k, y AS x FROM p)", "(SELECT k AS id, id AS k, x FROM a)", "(<query>)", "(<query>)", "(<query>)"},
	"id":    {"id", "id", "id", "id", "id", "k"},
	"col":   {"id", "k", "x"},
	"side":  {"l.", "r.", ""},
	"value": {
		"<scalar>", "<aggregate> OVER (PARTITION BY <id> <frame>)", "row_number() OVER (PARTITION BY <id>)", "lag(<scalar>) OVER (PARTITION BY id ORDER BY k)",
		"(SELECT <aggregate> FROM <table> r WHERE <match>)", "(SELECT x FROM <table> r WHERE <match>)", "(SELECT count(*) FROM p WHERE y < <scalar>)",
		"(SELECT x FROM <table> r WHERE <match> ORDER BY k LIMIT 1)", "(SELECT (SELECT y * l.x FROM p WHERE p.k = r.k) FROM <table> r WHERE <match>)",
	},
	"scalar": {
		"x", "1 / x", "-x", "x ^ -1", "length(x::TEXT)", "x::INTEGER * 1000000000", "ln(x)", "x * x", "length(concat(x, ''))",
		"day(DATE '2027-01-31' + CASE WHEN x > 0 THEN to_months(1) ELSE to_days(30) END)",
	},
	"aggregate": {"sum(<scalar>)", "min(<scalar>)", "max(x)", "first(x)", "avg(x)", "stddev(x)", "median(x)", "mode(x)", "arg_min(x, -x)", "count(DISTINCT x)"},
	"frame":     {"", "ORDER BY k", "ORDER BY x ROWS 1 PRECEDING", "ORDER BY k ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING"},
	"joined":    {"l.x + r.x", "count(*) OVER (PARTITION BY <side>id)", "1 / coalesce(r.x, l.x)"},
	"test": {
		"<scalar> > 0", "<id> IN (SELECT <id> FROM <table>)", "id NOT IN (SELECT id FROM <table>)", "NOT EXISTS (FROM <table> r WHERE <match>)",
		"(x IN (SELECT x FROM <table> r WHERE <match>)) IS NULL", "x NOT IN (SELECT y FROM p)",
	},
	"match":     {"l.<id> = r.<id>", "r.id = l.id AND l.x <= r.x", "r.id = l.id AND l.x = r.x", "l.id = r.id OR l.k = r.k"},
	"join":      {"INNER", "LEFT", "RIGHT", "FULL"},
	"filtering": {"SEMI", "ANTI"},
	"on":        {"USING (id)", "USING (id)", "USING (k)", "USING (x, id)", "ON <match>"},
	"groups":    {"id", "ALL", "1", "id, k", "id, x", "ROLLUP (id)"},
	"set":       {"UNION", "UNION ALL", "EXCEPT", "INTERSECT", "UNION ALL BY NAME"},
}

// equalValues holds values that are equal but differ, that overflow, and whose sum depends on their order.
const equalValues = `
CREATE TABLE all_a AS SELECT id, k, x::DOUBLE AS x FROM (VALUES (1, 1, '0'), (1, 1, '-0'), (1, 2, '3'), (2, 1, '-0'), (2, 1, 'nan'), (2, 3, '-nan'),
	(3, 2, '1e308'), (3, 2, '-1e308'), (3, 2, '0.1'), (3, 1, NULL), (4, 3, '0'), (NULL, 1, '2')) t(id, k, x);
CREATE TABLE all_b AS SELECT id, k, x::DOUBLE AS x FROM (VALUES (1, 2, '-0'), (2, 1, '0'), (2, 3, '-nan'), (3, 1, '1'), (5, 1, 'inf'), (5, 2, '3'), (NULL, 2, '1')) t(id, k, x);
CREATE TABLE p AS FROM (VALUES (1, -1), (2, 0), (3, 1), (7, 4)) t(k, y)`

var symbol = regexp.MustCompile(`<[a-z]+>`)

func expand(random *rand.Rand, text string, depth int) string {
	return symbol.ReplaceAllStringFunc(text, func(name string) string {
		choices := viewGrammar[strings.Trim(name, "<>")]
		if depth > 2 && name == "<table>" {
			choices = choices[:2]
		}
		return expand(random, pick(random, choices), depth+1)
	})
}

func pick(random *rand.Rand, choices []string) string { return choices[random.IntN(len(choices))] }

func TestAnAcceptedViewGivesADeviceTheSameRowsWhateverOthersHold(t *testing.T) {
	const viewsPerRound = 100
	b, accepted := viewBenchOf(t, equalValues), uint64(0)
	for seed := range *viewRounds {
		random := rand.New(rand.NewPCG(seed, 0))
		for range viewsPerRound {
			if sql := expand(random, "<query>", 0); b.define(sql) == nil {
				accepted++
				b.requireIsolation(sql)
			}
		}
	}
	t.Logf("%d of %d views were accepted", accepted, viewsPerRound**viewRounds)
	if accepted < viewsPerRound**viewRounds/5 {
		t.Error("too few views were accepted to test the proof")
	}
}

func FuzzProveView(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(func(t *testing.T, seed uint64) {
		b, sql := viewBenchOf(t, equalValues), expand(rand.New(rand.NewPCG(seed, 0)), "<query>", 0)
		if b.define(sql) == nil {
			b.requireIsolation(sql)
		}
	})
}

const (
	extremeNumbers = `0|-0.0|1|-1|2|12|0.1|-2.5|127|-128|255|32767|-32768|2147483647|-2147483648|4294967295|9223372036854775807|-9223372036854775808|` +
		`18446744073709551615|170141183460469231731687303715884105727|-170141183460469231731687303715884105728|340282366920938463463374607431768211455|` +
		`999.9|-999999999999999.999|9999999999999999999999999999.9999999999|3e38|1e308|-1e308|5e-324|inf|-inf|nan|-nan`
	extremeTimes = `2027-01-31 23:59:59.999999|2024-02-29|1970-01-01|0001-01-01 (BC)|infinity|-infinity|294247-01-10 04:00:54|290309-12-22 (BC)|` +
		`5881580-07-10|5877642-06-25 (BC)|2262-04-11 23:47:16|1677-09-22|24:00:00|00:00:00`
	extremeTexts = `|a|A b,c|é|İß|😀| |%|_|\|(|1|-0.0|1e999|true|2027-01-31|2027-01-31 08:00 Asia/Tokyo|2027-01-31 08:00 Nowhere|30 days|$|$.a[|$[*]|{|[1, null]|{"a": [-0.0]}|` +
		`[a, "b"]|{a=1, a=2}|{a=1}|\xFF|ffffffff-ffff-ffff-ffff-ffffffffffff`
)

// extremeTypes holds, for each type that a view may use, texts of which some convert to it.
var extremeTypes = func() map[string]string {
	texts := map[string]string{"DOUBLE[]": "[]|[0, -0.0]|[nan, null]|[1e308]", "STRUCT(a BIGINT)": "{a: 1}|{a: null}|{a: 9223372036854775807}"}
	for values, types := range map[string]string{
		extremeNumbers: "BOOLEAN|TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT|UTINYINT|UINTEGER|UBIGINT|UHUGEINT|DECIMAL(4,1)|DECIMAL(18,3)|DECIMAL(38,10)|FLOAT|DOUBLE",
		extremeTimes:   "DATE|TIME|TIMESTAMP|TIMESTAMP_S|TIMESTAMP_MS|TIMESTAMP_NS",
		extremeTexts:   "VARCHAR|BLOB|UUID|JSON|VARCHAR[]|MAP(VARCHAR, INTEGER)",
	} {
		for name := range strings.SplitSeq(types, "|") {
			texts[name] = values
		}
	}
	return texts
}()

// extremeTables has three columns of each type. Ten devices have one row, and two have several.
func extremeTables(seed uint64) string {
	var columns []string
	for _, name := range slices.Sorted(maps.Keys(extremeTypes)) {
		values := fmt.Sprintf("list_filter(list_transform(string_split(%s, '|'), lambda s: TRY(s::%s)), lambda v: v IS NOT NULL)", Literal(extremeTypes[name]), name)
		for range 3 { // An index of 0 gives NULL.
			columns = append(columns, fmt.Sprintf("(%[1]s)[(hash(range + %[2]d) %% (len(%[1]s) + 1)::UBIGINT)::INTEGER] AS c%[3]d", values, seed<<20+uint64(len(columns))<<8, len(columns)))
		}
	}
	return "CREATE TABLE all_a AS SELECT least(range, 10 + range % 2)::INTEGER AS id, " + commas(columns) + " FROM range(24); CREATE TABLE all_b AS SELECT 1 AS id; CREATE TABLE p AS SELECT 1 AS k"
}

// operations lists a call of each function that a view may use, and each operator and cast. A ? stands for any operand.
func operations(random *rand.Rand) []string {
	list := []string{
		"? = ?", "? < ?", "? IS DISTINCT FROM ?", "? BETWEEN ? AND ?", "? IN (?, ?)", "coalesce(?, ?, NULL)", "CASE WHEN ? THEN ? ELSE ? END", "NOT ?", "? AND ?",
		"(?)[?]", "(?)[?:?]", "ARRAY[?, ?]", "{f: ?}", "(SELECT count(*) FROM p WHERE ? IS NULL)", "? IN (SELECT ? FROM a o WHERE o.id = a.id)", "?::INTERVAL::TEXT",
	}
	for _, name := range slices.Sorted(maps.Keys(extremeTypes)) {
		list = append(list, "?::"+name, "TRY_CAST(? AS "+name+")")
	}
	signatures := maps.Clone(isolation.Scalars)
	maps.Copy(signatures, isolation.Aggregates)
	for _, name := range slices.Sorted(maps.Keys(signatures)) {
		signature := strings.ReplaceAll(signatures[name], "*", "______")
		for count := range len(signature) + 1 {
			arguments := mapped([]byte(signature[:count]), func(kind byte) string {
				return pick(random, map[byte][]string{
					'_': {"?"}, 't': {"?"}, 'd': {"?"}, 'n': {"1", "3"}, 'p': mapped(isolation.DateParts, Literal), 'c': {"INTERVAL 1 MONTH", "INTERVAL 7 HOUR"},
					'i': {"'a%'", `'_\'`}, 'r': {"'a'", "'(.)|$'", "''"}, 'f': {"'%Y-%m-%d'", "'%a %A %b %B %c %-d %f %g %G %-H %I %-j %p %u %U %V %w %W %x %X %-y %z %Z %%.'"},
					'=': {"'a'", `'\2'`, "'g'", "'$.a'", "'$[*]'", "'DESC'", "0", "1", "0.5", "NULL"},
				}[kind])
			})
			call := identifier(name) + "(" + commas(arguments) + ")"
			if _, isAggregate := isolation.Aggregates[name]; isAggregate {
				list = append(list, call+" OVER (PARTITION BY id)", "(SELECT "+call+" FROM a o WHERE o.id = a.id)")
			} else {
				list = append(list, call)
			}
		}
	}
	return list
}

// withOperands looks for operands that suit an operation, and returns "" if it finds none.
func (b viewBench) withOperands(random *rand.Rand, operation string) string {
	column := func() string { return fmt.Sprint("c", random.IntN(3*len(extremeTypes))) }
	for range 1 + 6*strings.Count(operation, "?") {
		value := operation
		for strings.Contains(value, "?") {
			operand := column()
			if random.IntN(4) == 0 { // Implicit casts are few, so the common types are also written out.
				operand += "::" + pick(random, []string{"TEXT", "TEXT", "INTEGER", "DOUBLE", "TIMESTAMP", "TEXT::INTERVAL"})
			}
			value = strings.Replace(value, "?", operand, 1)
		}
		if _, err := b.db.Exec("DESCRIBE SELECT " + value + " FROM a"); err == nil {
			return value
		}
	}
	return ""
}

func TestNoOperationFailsOrDependsOnOtherRows(t *testing.T) {
	const perView, sampled = 25, 150
	accepted := 0
	for seed := range *viewRounds {
		random := rand.New(rand.NewPCG(seed, 1))
		b, list := viewBenchOf(t, extremeTables(seed)), operations(random)
		random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		if *viewRounds == 1 {
			list = list[:sampled]
		}
		view := func(values ...string) string { return "SELECT id, " + commas(aliased("v", values)) + " FROM a" }
		var values []string
		for _, operation := range list {
			for range 2 { // The guard may refuse the first operands for their types alone.
				if value := b.withOperands(random, operation); value != "" && b.define(view(value)) == nil {
					values = append(values, value)
					break
				}
			}
		}
		accepted += len(values)
		for batch := range slices.Chunk(values, perView) {
			must(t, b.define(view(batch...)))
			fault := b.isolationFault()
			if fault == nil {
				continue
			}
			t.Errorf("seed %d: %v", seed, fault)
			for _, value := range batch {
				must(t, b.define(view(value)))
				b.requireIsolation(value)
			}
		}
		must(t, b.db.Close())
	}
	t.Logf("%d operations were accepted", accepted)
	if accepted < sampled/4 {
		t.Error("too few operations were accepted to test the guard")
	}
}
