package isolation

import (
	"fmt"
	"strings"
)

func set(words string) map[string]bool {
	result := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		result[word] = true
	}
	return result
}

const listFunctionNames = `list_value range generate_series split str_split string_split string_to_array str_split_regex string_split_regex
	regexp_split_to_array regexp_extract_all list_distinct list_sort list_transform list_filter list_concat map_keys map_values json_keys`

// listFunctions are the functions that are known to return a list.
var listFunctions = set(listFunctionNames)

// functions holds those whose result depends on their arguments alone. Left out
// are the ones that read the clock, a setting, statistics or the catalog, that
// keep state or draw at random, and that call a function which a text names.
var functions = set(listFunctionNames + " " + orderedAggregates + `
	+ - * / // % ** ^ & | ~ << >> @ || ^@ && @> <@ ->> ~~ !~~ ~~* !~~* ~~~ !__postfix

	abs acos acosh add asin asinh atan atan2 atanh bit_count cbrt ceil ceiling cos cosh cot degrees divide even exp factorial fdiv floor fmod
	gamma gcd greatest isfinite isinf isnan lcm least lgamma ln log log10 log2 mod multiply nullif pi pow power radians round round_even
	roundbankers sign signbit sin sinh sqrt subtract tan tanh trunc xor

	ascii base64 bin bit_length char_length character_length chr concat concat_ws contains damerau_levenshtein decode encode ends_with format
	format_bytes from_base64 from_hex hamming hash hex ilike_escape instr jaccard jaro_similarity jaro_winkler_similarity lcase left len length
	levenshtein like_escape lower lpad ltrim md5 md5_number md5_number_lower md5_number_upper nfc_normalize not_ilike_escape not_like_escape
	octet_length ord parse_dirname parse_dirpath parse_filename parse_path position prefix printf regexp_escape regexp_extract
	regexp_full_match regexp_matches regexp_replace regexp_split_to_table repeat replace reverse right rpad rtrim sha1 sha256 split_part
	starts_with strip_accents strlen strpos substr substring suffix to_base to_base64 to_hex translate trim ucase unhex unicode upper
	url_decode url_encode

	century date_add date_diff date_part date_sub date_trunc datediff datepart datesub datetrunc day dayname dayofmonth dayofweek dayofyear
	days_in_month decade epoch epoch_ms epoch_ns epoch_us era hour isodow isoyear julian last_day make_date make_time make_timestamp
	make_timestamp_ms make_timestamp_ns make_timestamptz microsecond millennium millisecond minute month monthname nanosecond quarter second
	strftime strptime time_bucket timezone to_centuries to_days to_decades to_hours to_microseconds to_millennia to_milliseconds to_minutes
	to_months to_quarters to_seconds to_timestamp to_weeks to_years try_strptime week weekday weekofyear year yearweek

	array_contains array_extract array_length array_position array_slice array_to_string cardinality element_at flatten generate_subscripts
	list_append list_apply list_avg list_contains list_count list_element list_extract list_first list_has list_has_all list_has_any
	list_intersect list_last list_max list_median list_min list_position list_prepend list_reduce list_reverse list_reverse_sort list_slice
	list_sum list_unique list_zip map map_contains map_entries map_extract map_extract_value row struct_extract struct_insert struct_pack unnest

	from_json json json_array json_array_length json_contains json_exists json_extract json_extract_path json_extract_path_text
	json_extract_string json_object json_transform json_type json_valid json_value to_json

	approx_count_distinct bit_and bit_or bit_xor bool_and bool_or count count_if count_star countif histogram mad max median min quantile
	quantile_cont quantile_disc

	cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank rank_dense row_number`)

// clocks are the functions that DuckDB calls even when they are written without brackets.
var clocks = set("current_date current_time current_timestamp localtime localtimestamp")

var clockFunctions = set("now today ago get_current_time get_current_timestamp transaction_timestamp")

const clockRefusal = "%s would change the rows behind a stored answer; write the date out"

func checkFunction(call node) error {
	name := fold(call.text("function_name"))
	// Another schema could be that of a DuckDB file, whose macros can hide a subquery.
	if schema := call.text("schema"); schema != "" && schema != "main" {
		return fmt.Errorf("%s.%s(...) may call a macro in a file; write it as %[2]s(...), with every argument in the brackets", schema, name)
	}
	switch {
	case clocks[name] || clockFunctions[name]:
		return fmt.Errorf(clockRefusal, name)
	case !functions[name]:
		return fmt.Errorf("the function %s is not known to depend on its arguments alone; use DuckDB's common functions of numbers, text, dates, lists and JSON", name)
	}
	return nil
}
