package dashboard

import (
	"net/http"
	"reflect"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/audit"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	apiRoot    = "/api/v1/"
	metricRoot = apiRoot + "metrics/{metric}/"
	// maxNamedValues bounds the values that one request adds up or picks out.
	maxNamedValues = 1000
	maxStatistics  = 20
)

// route is one path of the API. The routes drive the checks of requests and the OpenAPI description alike.
type route struct {
	name, path, help string
	parameters       []parameter
	// body is the type of the JSON response, if there is one, and mediaType is that of any other response.
	body      reflect.Type
	mediaType string
	// serve returns an error only if it has written nothing.
	serve func(http.ResponseWriter, request) error
}

func rangeParameters(prefix, subject string) []parameter {
	return []parameter{
		{name: prefix + "from", isTime: true, help: subject + " the windows that end after this date or RFC 3339 time."},
		{name: prefix + "to", isTime: true, help: subject + " the windows that start before this date or RFC 3339 time."},
	}
}

func (d *dashboard) routes() []route {
	window := parameter{name: "window", help: "An id from the list of windows, in place of a range. The default is the latest."}
	windows := append(rangeParameters("", "Use"), window)
	group := parameter{name: "group", help: "Give the figures of this group, written as os=linux;version=2. A catch-all is os=."}
	by := parameter{name: "by", help: "Keep these dimensions, with commas between, and add up over the others. An empty list keeps none."}
	return []route{
		{name: "listMetrics", path: apiRoot + "metrics", help: "Each metric's definition and latest window.", body: reflect.TypeFor[[]metricInfo](), serve: d.serveMetrics},
		{
			name: "listWindows", path: metricRoot + "windows", help: "The windows with results, oldest first.",
			parameters: rangeParameters("", "List"), body: reflect.TypeFor[[]listedWindow](), serve: d.serveWindows,
		},
		{
			name: "getHistogram", path: metricRoot + "histogram", help: "One window's histogram, or the sum over a range.",
			parameters: slices.Concat(windows, []parameter{
				group, by,
				{name: "add", repeats: maxNamedValues, help: "Add these values up, into the field sum."},
				{name: "q", help: "Keep the values that contain this text, in any case, spacing or Unicode form. An exact match comes first."},
				{name: "top", largest: config.MaxValues, help: "Keep this many of the largest values, and of the largest groups without their values."},
				{name: "value", repeats: maxNamedValues, help: "Keep just these values in each group, also with top."},
				{name: "format", choices: []string{"json", "csv"}, help: "A CSV has every value of every group, in UTF-8 with a byte-order mark."},
			}),
			body: reflect.TypeFor[excerpt](), mediaType: "text/csv", serve: d.serveHistogram,
		},
		{
			name: "getTrend", path: metricRoot + "trend", help: "Some values or statistics in each window of a range, or in the windows up to one, oldest first.",
			parameters: slices.Concat(windows, []parameter{
				group, by,
				{name: "value", repeats: len(lineColors), help: "Follow these values. A window that lacks one leaves it out."},
				{name: "statistic", repeats: maxStatistics, help: "Follow these statistics of a number, such as mean and p50."},
				{name: "windows", largest: maxTrendWindows, help: "Give the last this many windows. The default is 30, or with from the whole range."},
				{name: "format", choices: []string{"json", "svg"}, help: "An SVG is a chart of the values' shares."},
				{name: "width", largest: maxChartWidth, help: "The chart's width in pixels."},
			}),
			body: reflect.TypeFor[[]trendPoint](), mediaType: "image/svg+xml", serve: d.serveTrend,
		},
		{
			name: "compare", path: metricRoot + "compare", help: "The difference between two groups or two ranges, with a verdict. A side with no range of its own uses window, or from and to.",
			parameters: slices.Concat(windows, rangeParameters("a_", "For the baseline, use"), rangeParameters("b_", "For the other side, use"), []parameter{
				{name: "a", help: "The baseline's group, written as os=linux;version=2. Dimensions that it leaves out are added up."},
				{name: "b", help: "The group to compare with it, which names the same dimensions."},
				{name: "value", repeats: maxNamedValues, help: "Compare the combined share of these values. A boolean defaults to true."},
				{name: "statistic", help: "Compare the mean, or a quantile such as p50 or p99.9. A number defaults to its mean."},
				{
					name: "about", choices: []string{histogram.AboutPopulation, histogram.AboutDevices},
					help: "By default the devices are a sample of a population. With devices, the intervals allow only for the privacy noise.",
				},
				{name: "ongoing", choices: []string{"true", "false"}, help: "Allow for repeated looks even if every window is final."},
			}),
			body: reflect.TypeFor[comparison](), serve: d.serveComparison,
		},
		{
			name: "followMetric", path: metricRoot + "events", mediaType: "text/event-stream", serve: d.serveEvents,
			help: "Server-sent events named histogram, as with top=100: the latest window, and then each update of any window. " +
				"A subscriber that falls behind skips to the latest, and one that reads nothing for 30 s is disconnected.",
		},
		{
			name: "getUsage", path: apiRoot + "usage", help: "Active devices, the crash-free share and retention, from the ready-made metrics.",
			parameters: rangeParameters("", "Use"), body: reflect.TypeFor[analysis.Usage](), serve: d.serveUsage,
		},
		{name: "getAudit", path: apiRoot + "audit", help: "What the published metrics collect, and what that can reveal.", body: reflect.TypeFor[audit.Report](), serve: d.serveAudit},
		{name: "getHealth", path: apiRoot + "health", help: "Whether the relays and aggregators are at work.", body: reflect.TypeFor[health](), serve: d.serveHealth},
		{name: "getOpenAPI", path: apiRoot + "openapi.json", help: "This description.", mediaType: "application/json", serve: d.serveOpenAPI},
		{name: "scrape", path: "/metrics", help: "The latest results, for Prometheus.", mediaType: "text/plain", serve: d.serveSeries},
	}
}
