package main

import (
	"context"
	"fmt"
	"net"
	"runtime"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/interrupt"
	"github.com/hushgram/hushgram/internal/system"
)

// listenerOff is the address that turns a listener off.
const listenerOff = "off"

const oneProcessWarning = "Edge and collector are one process here, so whoever runs it can link a report to its sender: local differential privacy is all that holds."

const oneProcessCrowdWarning = "A crowd metric has no local noise, so whoever runs this process could read each sender's value: only analysts get its guarantee."

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run edge, relay, core and aggregator in one durable process",
		Long: `Run edge, relay, core and aggregator in one durable process, and publish the
metrics of hushgram.yaml.

Edge and collector are one process here, so whoever runs it can link a report to
its sender: local differential privacy is all that holds. To part them, give
"edge" and "relay" to one operator, and "core" and "aggregator" to another.

It runs the second shuffler of crowd metrics too, unless --shuffler-url names one.
With --issuer-listen, it runs the issuer of passes, and every report needs one.

By default it listens on 127.0.0.1: ports 4222 (edge), 4223 (core), 8470 (reports
by HTTP), 8471 (page) and 8472 (health). If one of the last three is taken, it
uses a free port. The address "off" turns one of them off.`,
		Example: `  hushgram serve
  hushgram serve --redis redis://127.0.0.1:6379 --page-listen off`,
	}
	project, level := addProject(cmd, allBut("edge-url", "core-url", "gate")), addLogLevel(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := project.declared()
		if err != nil {
			return err
		}
		home, log := file.home, newLog(*level)
		preferAddress(&home.Settings.HTTPListen, "127.0.0.1:8470", log)
		preferAddress(&home.Settings.PageListen, "127.0.0.1:8471", log)
		preferAddress(&home.Settings.HealthListen, "127.0.0.1:8472", log)
		log.Warn().Msg(oneProcessWarning)
		roles, hasCrowd := system.Roles{Edge: true, Core: true, Relays: 1, Aggregators: 1, Versions: file.versions}, config.HasCrowd(file.versions)
		roles.Caps = new(file.enforcedCaps(func(warning string) { log.Warn().Msg(warning) }))
		if home.Settings.ShufflerURL == "" {
			// If its folder is here, the shuffler runs even without a crowd, since `publish` may add one.
			_, err := home.Secret(system.ShufflerToken)
			roles.Shuffler = err == nil
			if hasCrowd && err != nil {
				return fmt.Errorf("%w, or pass --shuffler-url", err)
			}
		}
		if hasCrowd && roles.Shuffler {
			log.Warn().Msg(oneProcessCrowdWarning)
		}
		return run(cmd.Context(), home, roles, log)
	}
	return cmd
}

// preferAddress fills an empty setting with its usual address, or with a free port if that is taken.
func preferAddress(setting *string, usual string, log zerolog.Logger) {
	if *setting != "" {
		return
	}
	socket, err := net.Listen("tcp", usual)
	if err != nil {
		log.Warn().Msgf("%s is taken, so a free port stands in for it", usual)
		*setting = system.AnyPort
		return
	}
	_ = socket.Close()
	*setting = usual
}

func addLogLevel(cmd *cobra.Command) *zerolog.Level {
	level := new(zerolog.InfoLevel)
	cmd.Flags().Var(parsed(level, "level", zerolog.ParseLevel), "log-level", "debug, info, warn or error (default info)")
	offer(cmd, "log-level", "debug", "info", "warn", "error")
	return level
}

// run returns once a signal has come and the workers have finished their current work.
func run(ctx context.Context, home system.Home, roles system.Roles, log zerolog.Logger) error {
	clearDisabledListeners(&home.Settings)
	defer runtime.KeepAlive(make([]byte, heapHeadroom))
	paceGarbageCollection(ctx)
	interrupt.AllowShutdown()
	running, err := system.Start(ctx, home, roles, log)
	if err != nil {
		return err
	}
	log.Info().Str("version", buildVersion()).Msg("started")
	if err := running.Wait(); err != nil {
		return err
	}
	log.Info().Msg("stopped")
	return nil
}

func clearDisabledListeners(s *config.Settings) {
	for _, address := range []*string{&s.WebSocketListen, &s.MQTTListen, &s.HTTPListen, &s.GatewayListen, &s.IssuerListen, &s.PageListen, &s.HealthListen} {
		if *address == listenerOff {
			*address = ""
		}
	}
}
