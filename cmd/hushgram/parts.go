package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/system"
)

// partCommands run one part of the pipeline each.
func partCommands() []*cobra.Command {
	server := func(own ...string) func(string) bool {
		return only(append(own, "health-listen", "tls-cert", "tls-key", "behind-proxy", "data-dir", "max-stream-gb")...)
	}
	worker := func(others ...string) func(string) bool {
		return allBut(append(others, "edge-listen", "core-listen", "shuffler-listen", "websocket-listen", "mqtt-listen", "data-dir", "no-fsync",
			"issuer-listen", "signin-provider", "signin-audience", "pass-allowance", "pass-days")...)
	}
	return []*cobra.Command{
		partCommand(system.Roles{Edge: true}, server("edge-listen", "websocket-listen", "mqtt-listen", "no-fsync"), &cobra.Command{
			Use:   "edge",
			Short: "Run the edge's NATS server, which devices send to",
			Long: `Run the edge's NATS server, with the devices' permissions, for an operator who
has none. It needs only the project's edge folder. Run a relay beside it.`,
			Example: `  hushgram edge
  hushgram edge --edge-listen 0.0.0.0:4222 --tls-cert cert.pem --tls-key key.pem`,
		}),
		partCommand(system.Roles{Relays: 1}, worker("redis", "gateway-listen", "page-listen", "retention", "gateway-only", "issuer-url"), &cobra.Command{
			Use:   "relay",
			Short: "Run a worker that strips and shuffles reports",
			Long: `Run a worker that takes reports from the edge, strips and shuffles them, and
hands them to the core. It needs only the project's edge folder, and holds no key
that opens a value. Start more to scale. It is also the first stage of crowd
metrics, which need --shuffler-url.`,
			Example: `  hushgram relay --core-url tls://core.example.com:4223
  hushgram relay --core-url tls://core.example.com:4223 --shuffler-url tls://shuffler.example.com:4224`,
		}),
		partCommand(system.Roles{Shuffler: true}, only("shuffler-listen", "core-url", "health-listen", "tls-cert", "tls-key", "tls-ca", "behind-proxy", "data-dir"), &cobra.Command{
			Use:   "shuffler",
			Short: "Run the second stage of crowd metrics, which drops rare values",
			Long: `Run the second stage of crowd metrics, with a NATS server of its own for the
relays, by default at ` + system.DefaultShufflerListen + `. It sees which reports share a value, but
neither the value nor the senders, and hands the core those that survive the drop.
It needs only the project's shuffler folder. Keep its data folder, which records
the windows that it has released.`,
			Example: `  hushgram shuffler --core-url tls://core.example.com:4223
  hushgram shuffler --shuffler-listen 0.0.0.0:4224 --tls-cert cert.pem --tls-key key.pem`,
		}),
		partCommand(system.Roles{Core: true}, server("core-listen"), &cobra.Command{
			Use:   "core",
			Short: "Run the collector's NATS server, which holds batches and results",
			Long: `Run the collector's NATS server, for an operator who has none. It needs only the
project's collector folder. Run an aggregator beside it.`,
			Example: `  hushgram core
  hushgram core --core-listen 0.0.0.0:4223 --tls-cert cert.pem --tls-key key.pem`,
		}),
		partCommand(system.Roles{Aggregators: 1}, worker("edge-url", "shuffler-url", "http-listen", "gate"), &cobra.Command{
			Use:   "aggregator",
			Short: "Run a worker that opens reports and publishes histograms",
			Long: `Run a worker that opens reports, merges them in Redis and publishes histograms.
It needs the project's collector folder. If the core has no manifest yet, it
publishes the metrics of hushgram.yaml. Start more to scale.`,
			Example: `  hushgram aggregator --redis redis://127.0.0.1:6379`,
		}),
		partCommand(system.Roles{Issuer: true}, only("issuer-listen", "signin-provider", "signin-audience", "pass-allowance", "pass-days",
			"health-listen", "tls-cert", "tls-key", "behind-proxy", "data-dir"), &cobra.Command{
			Use:   "issuer",
			Short: "Run the issuer of passes, which limit how often one account counts",
			Long: `Run the issuer of passes, by default at ` + system.DefaultIssuerListen + `. It checks the app's sign-in
tokens and blind-signs a limited number of passes for each account and day. It
needs no file of the project. Run only one, and keep its data folder, which holds
its keys and counts. Give the aggregators --issuer-url to turn passes on.`,
			Example: `  hushgram issuer --signin-provider https://accounts.example.com --signin-audience my-app --pass-allowance 2`,
		}),
	}
}

func partCommand(roles system.Roles, settings func(string) bool, cmd *cobra.Command) *cobra.Command {
	project, level := addProject(cmd, settings), addLogLevel(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		home, file, err := project.open()
		if err == nil && file != nil && roles.Aggregators > 0 {
			roles.Versions, err = file.Versions()
		}
		if err != nil {
			return err
		}
		home.Settings.HealthListen = cmp.Or(home.Settings.HealthListen, system.AnyPort)
		return run(cmd.Context(), home, roles, newLog(*level))
	}
	return cmd
}
