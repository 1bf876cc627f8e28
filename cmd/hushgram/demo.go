package main

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/interrupt"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	demoRate     = 1000
	demoDuration = 30 * time.Second
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a simulated fleet's histogram form, through the real pipeline",
		Long: `Run everything in one process, in a temporary folder, with a fleet of simulated
sports trackers: 60% walking, 30% running and 10% sleeping. Each randomizes and
seals its value. The histogram moves as reports arrive, and is shown beside the
truth at the end.`,
		Example: `  hushgram demo
  hushgram demo --epsilon 0.5 --devices 200000 --rate 5000
  hushgram demo --duration 5s --format json`,
	}
	var format render.Format
	var rate int64
	var duration time.Duration
	demo, flags := simulation.Demo{Epsilon: defaultEpsilon}, cmd.Flags()
	addFormat(cmd, &format)
	flags.Var(countFlag(&demo.Devices), "devices", "size of the fleet (default: as many as report in --duration)")
	flags.Var(countFlag(&rate), "rate", "reports a second (default 1000)")
	flags.Var(durationFlag(&duration), "duration", "send for this long at most, then exit (default 30s, and a terminal keeps the page up)")
	flags.Var(parsed(&demo.Epsilon, "E", parseEpsilon), "epsilon", "what one report can reveal (default 2)")
	flags.StringVar(&demo.PageListen, "page-listen", system.AnyPort, "`address` of the page, or off")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		demo.Rate = float64(cmp.Or(rate, demoRate))
		mostDevices := int64(min(max(demo.Rate*cmp.Or(duration, demoDuration).Seconds(), 1), simulation.MaxSentDevices))
		if demo.Devices == 0 || duration > 0 && demo.Devices > mostDevices {
			demo.Devices = mostDevices
		}
		if demo.PageListen == listenerOff {
			demo.PageListen = ""
		}
		demo.Log = newLog(zerolog.WarnLevel)
		showDemo(&demo, format, duration == 0 && isTerminal(os.Stdout))
		interrupt.AllowShutdown()
		// Ctrl-C is how the demo ends, so an error after it is not reported.
		if err := demo.Run(cmd.Context()); cmd.Context().Err() == nil {
			return err
		}
		return nil
	}
	return cmd
}

func showDemo(demo *simulation.Demo, format render.Format, keepPage bool) {
	demo.Started = func(link string) {
		say("%d sports trackers each randomize one value at ε = %g, seal it, and send it through\nedge, relay and aggregator. In truth about 60%% walk, 30%% run and 10%% sleep.\n", demo.Devices, demo.Epsilon)
		keepPage = keepPage && link != ""
		if link != "" {
			say("Watch in a browser too: %s\n", link)
		}
	}
	demo.Live = liveOutput(format)
	last := demo.Live
	if format == "" {
		if !isTerminal(os.Stdout) {
			demo.Live = func(h *histogram.Histogram) error { return render.Bars(os.Stdout, h, 80, 0) }
		}
		last = func(h *histogram.Histogram) error {
			if err := demo.Live(h); err != nil {
				return err
			}
			say("")
			return render.Write(os.Stdout, render.Table, h)
		}
	}
	demo.Final = func(ctx context.Context, h *histogram.Histogram) error {
		err := last(h)
		say("\nNext, try `hushgram simulate` on a CSV file of your own, or `hushgram init`.")
		if keepPage && err == nil {
			say("The page stays up until you press Ctrl-C.")
			<-ctx.Done()
		}
		return err
	}
}
