// Command bench measures what a report costs, with every server a process of its own, beside a
// bare HPKE open, an Oblivious HTTP stack and Prio3. It needs Linux and a quiet machine.
//
//	bench [flags] [cost | latency | scale | soak]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
)

type options struct {
	reports, rounds, metrics int
	only                     *regexp.Regexp
}

func (o options) matching(trials []trial) []trial {
	return slices.DeleteFunc(trials, func(t trial) bool { return !o.only.MatchString(t.name) })
}

func main() {
	if role := os.Getenv(peerRoleVariable); role != "" {
		exit(servePeer(role))
	}
	format := flag.String("format", "table", "table or json")
	reports := flag.Int("reports", 0, "reports in each run (default 200,000; 10 million for soak)")
	rounds := flag.Int("rounds", 3, "runs of each case; the median is shown")
	metrics := flag.Int("metrics", 200, "metrics in the cases that have many")
	only := flag.String("only", "", "run only the cases that match this regular expression")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	pattern, err := regexp.Compile(*only)
	if err != nil || *rounds < 1 || *metrics < 1 || *reports < 0 || *format != "table" && *format != "json" {
		flag.Usage()
		exit(errors.Join(errors.New("a flag is out of range"), err))
	}
	chosen := options{reports: cmp.Or(*reports, 200_000), rounds: *rounds, metrics: *metrics, only: pattern}
	var rows []row
	switch cmp.Or(flag.Arg(0), "cost") {
	case "cost":
		rows, err = compareCosts(ctx, chosen)
	case "latency":
		rows, err = compareLatencies(ctx, chosen)
	case "scale":
		rows, err = compareWorkers(ctx, chosen)
	case "soak":
		rows, err = soak(ctx, cmp.Or(*reports, 10_000_000))
	default:
		err = fmt.Errorf("there is no benchmark %q; choose cost, latency, scale or soak", flag.Arg(0))
	}
	exit(errors.Join(err, write(os.Stdout, *format, rows)))
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
