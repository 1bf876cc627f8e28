// Command figures draws the plots of docs/accuracy.md and docs/crowds.md, and checks the stated accuracy.
// Both use the code of `hushgram simulate --offline`, and the tables in the folder HUSHGRAM_DATA.
//
//	go -C deploy/e2e run ./figures [shares] [error] [longitudinal] [crowds]   # all four by default
//	go -C deploy/e2e run ./figures accuracy   # `means` runs only that part
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/hushgram/hushgram/internal/table"
)

var errNoData = errors.New("HUSHGRAM_DATA is not set; name the folder that holds adult_hours.csv, drives.csv, words_1k.csv, words_10k.csv and words_en.csv")

func main() {
	folder := flag.String("out", filepath.Join("..", "..", "docs", "figures"), "the `folder` for the plots")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *folder, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "figures:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, folder string, names []string) error {
	jobs := map[string]func(context.Context, string) error{
		"shares": drawShares, "error": drawErrors, "longitudinal": drawLongitudinal,
		"crowds": func(ctx context.Context, folder string) error {
			return drawCrowds(ctx, os.Stdout, folder, []float64{10_000, 30_000, 100_000, 300_000, 1_000_000})
		},
		"accuracy": func(ctx context.Context, _ string) error {
			return errors.Join(checkTargets(ctx, os.Stdout, targets), checkMeans(ctx, os.Stdout, meanTargets, meanTrials))
		},
		"means": func(ctx context.Context, _ string) error { return checkMeans(ctx, os.Stdout, meanTargets, meanTrials) },
	}
	if len(names) == 0 {
		names = []string{"shares", "error", "longitudinal", "crowds"}
	}
	for _, name := range names {
		job, known := jobs[name]
		if !known {
			return fmt.Errorf("there is no job %q; name shares, error, longitudinal, crowds, accuracy or means", name)
		}
		if err := job(ctx, folder); err != nil {
			return err
		}
	}
	return nil
}

func readTable(name string) ([]table.Count, error) { return readColumn(name, "value", "count") }

func readColumn(name, column, countColumn string) ([]table.Count, error) {
	folder := os.Getenv("HUSHGRAM_DATA")
	if folder == "" {
		return nil, errNoData
	}
	return table.ReadCounts(filepath.Join(folder, name), column, countColumn)
}
