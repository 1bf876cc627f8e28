//go:build unix

// Command benchmark times a whole release against the same query, grouped per
// device, without privacy. Each run is a process of its own, to measure its peak
// memory. It fails if a release takes over 1.5 times as long or over 4 GB.
//
//	go run ./internal/query/benchmark
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/hushgram/hushgram/internal/query"
	"github.com/hushgram/hushgram/internal/query/engine"
)

const (
	targetRatio = 1.5
	targetBytes = 4e9
)

var (
	rows    = flag.Int64("rows", 100_000_000, "rows in the table")
	devices = flag.Int64("devices", 1_000_000, "devices, each with rows for four apps")
	sorted  = flag.Bool("sorted", false, "keep each device's rows together, rather than in order of arrival")
	format  = flag.String("format", "parquet", "parquet or csv")
	rounds  = flag.Int("rounds", 3, "runs of each query, of which the median counts")
	step    = flag.String("step", "", "used between processes")
)

var tables = map[string]string{
	"parquet": `{file: events.parquet, device: device}`,
	"csv":     `{file: events.csv, device: device, types: {minutes: number, bytes: number, samples: number}}`,
}

var cases = []struct{ name, private, plain string }{
	{
		"count and mean",
		`[{name: devices, count: devices}, {name: minutes, mean: minutes, min: 0, max: 100}]`,
		`SELECT app, count(*), avg(m) FROM (SELECT device, app, avg(minutes) AS m FROM 'events.%s' GROUP BY ALL) GROUP BY app`,
	},
	{
		"four measures",
		`[{name: devices, count: devices}, {name: rows, count: rows, max: 100}, {name: bytes, sum: bytes, min: 0, max: 1e8},
		  {name: minutes, mean: minutes, weight: samples, min: 0, max: 100}]`,
		`SELECT app, count(*), sum(n), sum(b), avg(m) FROM (SELECT device, app, count(*) AS n, sum(bytes) AS b,
			sum(minutes * samples) / sum(samples) AS m FROM 'events.%s' GROUP BY ALL) GROUP BY app`,
	},
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch *step {
	case "":
		err = compare(ctx)
	case "sql":
		err = runSQL(ctx, flag.Arg(0))
	default:
		err = release(ctx, flag.Arg(0))
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "benchmark:", err)
		os.Exit(1)
	}
}

func runSQL(ctx context.Context, text string) error {
	db, err := engine.Start(ctx, engine.DefaultMemory)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, text)
	return errors.Join(err, db.Close())
}

func release(ctx context.Context, columns string) error {
	text := "{from: events, epsilon: 1, group_by: [app], max_groups: 3, columns: " + columns + "}"
	dataset := "{name: benchmark, budget: {epsilon: 10, delta: 1e-6}, tables: {events: " + tables[*format] + "}}"
	err := errors.Join(os.RemoveAll("benchmark.ledger"), os.WriteFile("dataset.yaml", []byte(dataset), 0o600), os.WriteFile("query.yaml", []byte(text), 0o600))
	if err != nil {
		return err
	}
	d, err := query.Open(ctx, "dataset.yaml", "")
	if err != nil {
		return err
	}
	q, err := d.Prepare(ctx, "query.yaml")
	if err == nil {
		_, err = q.Release(ctx)
	}
	return errors.Join(err, d.Close())
}

type usage struct {
	wall, cpu time.Duration
	bytes     float64
}

func measure(ctx context.Context, folder, step, argument string) (usage, error) {
	self, err := os.Executable()
	if err != nil {
		return usage{}, err
	}
	cmd := exec.CommandContext(ctx, self, "-format", *format, "-step", step, argument)
	cmd.Dir, cmd.Stderr, cmd.Env = folder, os.Stderr, append(os.Environ(), "TMPDIR="+folder)
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return usage{}, err
	}
	state := cmd.ProcessState
	u := usage{time.Since(start), state.UserTime() + state.SystemTime(), float64(state.SysUsage().(*syscall.Rusage).Maxrss)}
	if runtime.GOOS != "darwin" {
		u.bytes *= 1024
	}
	return u, nil
}

// typical is the median run, with the peak memory of all.
func typical(runs []usage) usage {
	peak := slices.MaxFunc(runs, func(a, b usage) int { return cmp.Compare(a.bytes, b.bytes) })
	slices.SortFunc(runs, func(a, b usage) int { return cmp.Compare(a.wall, b.wall) })
	return usage{runs[len(runs)/2].wall, runs[len(runs)/2].cpu, peak.bytes}
}

func (u usage) String() string {
	return fmt.Sprintf("%5.1f s (CPU %5.1f s, %.2f GB)", u.wall.Seconds(), u.cpu.Seconds(), u.bytes/1e9)
}

func compare(ctx context.Context) error {
	if *rounds < 1 || *devices < 1 || *rows < *devices || tables[*format] == "" {
		return errors.New("-rounds and -devices must be positive, -rows at least -devices, and -format parquet or csv")
	}
	folder, err := os.MkdirTemp("", "hushgram-benchmark-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	device := fmt.Sprintf("(hash(range) %% %d::UBIGINT)::BIGINT", *devices)
	if *sorted {
		device = fmt.Sprint("range // ", *rows / *devices)
	}
	fmt.Printf("%d rows of %d devices, on %d cores\n", *rows, *devices, runtime.NumCPU())
	_, err = measure(ctx, folder, "sql", fmt.Sprintf(`COPY (SELECT %s AS device,
		'app ' || ((hash(device) >> 8::UBIGINT)::BIGINT + (hash(range + 1e9::BIGINT) & 3::UBIGINT)::BIGINT) %% 200 AS app,
		(hash(range + 2e9::BIGINT) & 8191::UBIGINT) / 70 AS minutes, (hash(range + 3e9::BIGINT) & 1048575::UBIGINT)::BIGINT AS bytes,
		1 + (hash(range + 4e9::BIGINT) & 255::UBIGINT)::INTEGER AS samples FROM range(%d)) TO %s`,
		device, *rows, engine.Literal(filepath.Join(folder, "events."+*format))))
	if err != nil {
		return err
	}
	var missed error
	for _, c := range cases {
		plainRuns, privateRuns := make([]usage, *rounds), make([]usage, *rounds)
		for i := range *rounds {
			var plainErr, privateErr error
			plainRuns[i], plainErr = measure(ctx, folder, "sql", fmt.Sprintf(c.plain, *format))
			privateRuns[i], privateErr = measure(ctx, folder, "release", c.private)
			if err := errors.Join(plainErr, privateErr); err != nil {
				return err
			}
		}
		plain, private := typical(plainRuns), typical(privateRuns)
		ratio := private.wall.Seconds() / plain.wall.Seconds()
		fmt.Printf("%-15s plain %v  release %v  ratio %.2f (CPU %.2f)\n", c.name, plain, private, ratio, private.cpu.Seconds()/plain.cpu.Seconds())
		if ratio > targetRatio || private.bytes > targetBytes {
			missed = errors.Join(missed, fmt.Errorf("%s misses the target of %v times and %v GB", c.name, targetRatio, targetBytes/1e9))
		}
	}
	return missed
}
