package isolation

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

func set(words string) map[string]bool {
	result := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		result[word] = true
	}
	return result
}

// A function may be listed here only if its result depends on its arguments alone, and
// DuckDB's TRY catches every error that a row can cause in it. The engine's tests try
// each one on extreme values of every type. The letters say what each argument may be:
const (
	// anyValue may differ from row to row.
	anyValue = '_'
	// anyValues stands for any number of arguments.
	anyValues = '*'
	// literal is written out, as a path or a separator is. DuckDB has other code for one that varies.
	literal = '='
	// datePart is one of DateParts.
	datePart = 'p'
	// size is a whole number from 1 to maxSize.
	size = 'n'
	// constantValue may be computed, but not from a row.
	constantValue = 'c'
	// pattern is a literal regular expression without \B or \C, which can split a character.
	// DuckDB fails on such broken text, or treats it differently by the rows beside it.
	pattern = 'r'
	// likePattern is a literal of at most maxLikeBytes. DuckDB recurses at each % that it reaches, so a
	// long pattern overflows the stack. ILIKE also fails past any TRY on a final NUL, which no literal can hold.
	likePattern = 'i'
	// timeFormat is a literal that matches knownFormat.
	timeFormat = 'f'
	// probedText and probedTime are any value, in a function that TRY cannot shield
	// from a bad constant. The call is tried on a sample before it meets a row.
	probedText = 't'
	probedTime = 'd'
)

const (
	maxSize      = 10_000
	maxLikeBytes = 1000
)

// knownFormat leaves out %n, after which strftime returns bytes that it never wrote.
var knownFormat = regexp.MustCompile(`^[^%]*(%-?[aAbBcdfgGHIjmMpSuUVwWxXyYzZ%][^%]*)+$`)

const dateFunctionNames = `year isoyear quarter month monthname week weekofyear yearweek day dayname dayofmonth dayofweek dayofyear weekday isodow
	hour minute second epoch epoch_ms epoch_us last_day`

const datePartFunctionNames = "date_part datepart date_trunc datetrunc date_diff datediff date_sub datesub"

// Scalars holds the arguments of each function of one row.
var Scalars = signatures(map[string]string{
	"": "pi",
	"_": dateFunctionNames + ` abs sign ceil ceiling floor sqrt cbrt exp ln log2 log10 sin cos tan asin acos atan degrees radians isfinite isinf isnan ~
		lower lcase upper ucase length len char_length strlen strip_accents nfc_normalize md5 sha256
		to_timestamp to_years to_quarters to_months to_weeks to_days to_hours to_minutes to_seconds to_milliseconds to_microseconds
		array_length map_keys map_values json_valid`,
	"__": `+ - * / // % ** ^ pow power mod log round trunc & | xor << >> nullif date_add
		|| ^@ contains starts_with ends_with prefix suffix strpos instr position left right trim ltrim rtrim
		split str_split string_split string_to_array list_contains array_contains list_extract array_extract map_contains`,
	"___":  "substr substring translate split_part make_date",
	"*":    "greatest least concat concat_ws hash make_timestamp list_value struct_pack row",
	"__=":  "replace",
	"_i":   "~~ !~~ ~~* !~~*",
	"_f":   "strftime strptime try_strptime",
	"_n_":  "lpad rpad",
	"_=":   "array_to_string struct_extract ->> json_extract json_extract_string json_array_length json_keys json_type",
	"_==":  "list_sort",
	"p__":  datePartFunctionNames,
	"tr==": "regexp_matches regexp_full_match regexp_replace regexp_extract regexp_extract_all regexp_split_to_array string_split_regex",
	"cd":   "time_bucket",
})

const (
	sumNames      = "sum avg mean"
	spreadNames   = "stddev stddev_pop stddev_samp variance var_pop var_samp"
	quantileNames = "median quantile_cont"
)

// Aggregates holds the arguments of each function of many rows, which TRY cannot enclose.
// None can fail on the values that [Statement.Guard] and [CheckPlan] let it have.
var Aggregates = signatures(map[string]string{
	"":   "count_star row_number rank dense_rank rank_dense percent_rank cume_dist",
	"_":  sumNames + " " + spreadNames + " count count_if countif min max bool_and bool_or median mode any_value first last list array_agg first_value last_value lag lead",
	"__": "arg_min arg_max argmin argmax min_by max_by",
	"_=": "quantile quantile_cont quantile_disc string_agg group_concat listagg",
	"_n": "nth_value",
	"n":  "ntile",
})

func signatures(namesByArguments map[string]string) map[string]string {
	result := map[string]string{}
	for arguments, names := range namesByArguments {
		for name := range strings.FieldsSeq(names) {
			result[name] = arguments
		}
	}
	return result
}

// DateParts lists the units that every date function knows.
var DateParts = strings.Fields("year isoyear quarter month week day dow isodow doy hour minute second millisecond microsecond epoch")

// partName is the spelling of a unit in DateParts.
func partName(text string) string { return strings.TrimSuffix(fold(text), "s") }

// clocks are the functions that DuckDB calls even when they are written without brackets.
var clocks = set("current_date current_time current_timestamp localtime localtimestamp")

var clockFunctions = set("now today ago get_current_time get_current_timestamp transaction_timestamp")

const clockRefusal = "%s would change the rows behind a stored answer; write the date out"

// replacements says what to write for the functions that people are likely to miss.
var replacements = map[string]string{
	"timezone": "times are in UTC, so add an offset from a public table with to_minutes",
	"format":   "use ||, lpad or strftime", "printf": "use ||, lpad or strftime",
	"range": "write FROM range(100), and filter it", "generate_series": "write FROM range(100), and filter it",
	"age":           "use date_sub('year', start, end) for whole years, or subtract the timestamps",
	"list_distinct": "use list(DISTINCT x)", "approx_count_distinct": "use count(DISTINCT x)",
}

func unlisted(name string) error {
	advice, ok := replacements[name]
	if !ok {
		advice = "use DuckDB's common functions of numbers, text and dates, and unnest a list to work on its items"
	}
	return fmt.Errorf("the function %s is not known to depend on its arguments alone and to be safe on any value; %s", name, advice)
}

// checkFunction accepts the listed functions, and those that [Statement.Guard] adds.
func checkFunction(call node) error {
	name := fold(call.text("function_name"))
	// Another schema could be that of a DuckDB file, whose macros can hide a subquery.
	if schema := call.text("schema"); schema != "" && schema != "main" {
		return fmt.Errorf("%s.%s(...) may call a macro in a file; write it as %[2]s(...), with every argument in the brackets", schema, name)
	}
	_, isScalar := Scalars[name]
	_, isAggregate := Aggregates[name]
	switch {
	case clocks[name] || clockFunctions[name]:
		return fmt.Errorf(clockRefusal, name)
	case !isScalar && !isAggregate && name != "unnest" && !generated[name]:
		return unlisted(name)
	}
	return nil
}

// checkArguments compares the arguments of a call with the letters of its signature.
func checkArguments(name, signature string, arguments []node) error {
	if signature == string(anyValues) {
		return nil
	}
	if len(arguments) > len(signature) {
		return fmt.Errorf("%s is not supported with %d arguments; leave out the last", name, len(arguments))
	}
	for i, e := range arguments {
		var want string
		n, isInteger := integerLiteral(e)
		text := e.child("value").text("value")
		switch kind := signature[i]; {
		case kind == literal && e.text("class") != "CONSTANT":
			want = "text or a number that is written out"
		case kind == pattern && (e.text("class") != "CONSTANT" || strings.Contains(text, `\B`) || strings.Contains(text, `\C`)):
			want = `a pattern that is written out, without \B or \C`
		case kind == likePattern && (e.text("class") != "CONSTANT" || len(text) > maxLikeBytes):
			return fmt.Errorf("a computed or long pattern can make LIKE or ILIKE fail on some rows only; "+
				"write it out in at most %d bytes, or use contains, starts_with or ends_with", maxLikeBytes)
		case kind == timeFormat && !knownFormat.MatchString(text):
			want = "a format that is written out, such as '%Y-%m-%d', without %n"
		case kind == datePart && !slices.Contains(DateParts, partName(text)):
			want = "one of '" + strings.Join(DateParts, "', '") + "'"
		case kind == size && (!isInteger || n < 1 || n > maxSize):
			want = fmt.Sprint("a whole number from 1 to ", maxSize)
		case kind == constantValue && !isConstant(e):
			want = "a constant"
		default:
			continue
		}
		return fmt.Errorf("argument %d of %s is not safe on every row; make it %s", i+1, name, want)
	}
	return nil
}

var takesLevel = set("quantile quantile_cont quantile_disc")

// checkLevel limits the digits of a quantile's level, which DuckDB multiplies by the number of a group's rows.
// The level comes last, and WITHIN GROUP makes it the only argument.
func checkLevel(name string, arguments []node) error {
	if !takesLevel[name] || len(arguments) == 0 {
		return nil
	}
	const maxDigits = 18
	if digits, _ := digitsOf(arguments[len(arguments)-1].child("value").child("type")); digits == 0 || digits > maxDigits {
		return fmt.Errorf("the level of %s could fail on a device with many rows; write it out with at most %d digits, as in 0.95", name, maxDigits)
	}
	return nil
}

// integerLiteral reads a whole number that is written out and fits 32 bits.
func integerLiteral(e node) (int64, bool) {
	number, _ := e.child("value")["value"].(json.Number)
	n, err := number.Int64()
	return n, err == nil && e.child("value").child("type").text("id") == "INTEGER"
}

// isConstant says whether an expression is the same for every row.
func isConstant(e node) bool {
	dependsOnRows := func(name string) bool {
		_, isAggregate := Aggregates[fold(name)]
		return isAggregate || fold(name) == "unnest"
	}
	return len(e.collect("column_names", "subquery_type")) == 0 && !slices.ContainsFunc(e.collect("function_name"), dependsOnRows)
}
