package config

import (
	"fmt"
	"time"
)

// Settings say where and how the processes run. Each is a key of hushgram.yaml, a flag
// (with dashes) and a HUSHGRAM_* variable (in capitals). Relative paths start at the
// project's folder, and the zero value of each means its default.
type Settings struct {
	EdgeURL     string `yaml:"edge_url" help:"where devices and relays reach the edge's NATS"`
	CoreURL     string `yaml:"core_url" help:"where relays, aggregators and analysts reach the core's NATS"`
	ShufflerURL string `yaml:"shuffler_url" help:"where relays reach the second shuffler of crowd metrics"`
	Redis       string `yaml:"redis" help:"redis://, rediss://, redis-cluster:// or redis-sentinel:// URL of the sketch store"`

	EdgeListen      string `yaml:"edge_listen" help:"address of the embedded edge's NATS listener"`
	CoreListen      string `yaml:"core_listen" help:"address of the embedded core's NATS listener"`
	ShufflerListen  string `yaml:"shuffler_listen" help:"address of the second shuffler's NATS listener"`
	WebSocketListen string `yaml:"websocket_listen" help:"address for NATS over WebSocket at the edge"`
	MQTTListen      string `yaml:"mqtt_listen" help:"address for MQTT 3.1.1 at the edge"`
	HTTPListen      string `yaml:"http_listen" help:"address for reports by HTTP POST at the relay"`
	GatewayListen   string `yaml:"gateway_listen" help:"address of the collector's Oblivious HTTP gateway"`
	PageListen      string `yaml:"page_listen" help:"address of the analysts' page and API"`
	HealthListen    string `yaml:"health_listen" help:"address of /healthz, /readyz and /metrics"`

	TLSCert     string `yaml:"tls_cert" help:"PEM certificate for every listener"`
	TLSKey      string `yaml:"tls_key" help:"PEM private key of that certificate"`
	TLSCA       string `yaml:"tls_ca" help:"PEM authorities to trust in place of the system's"`
	BehindProxy bool   `yaml:"behind_proxy" help:"allow listeners beyond loopback without TLS, because a proxy provides it, and trust the addresses that it forwards"`

	Data        string        `yaml:"data_dir" help:"folder for the embedded servers and store"`
	NoFsync     bool          `yaml:"no_fsync" help:"let the edge acknowledge reports before they reach the disk; a power cut may lose them"`
	Replicas    int           `yaml:"replicas" help:"copies of each stream in a NATS cluster"`
	MaxStreamGB int           `yaml:"max_stream_gb" help:"size at which the report and batch streams refuse more"`
	Retention   time.Duration `yaml:"retention" help:"how long final results are kept; 0 keeps them for ever"`
	GatewayOnly bool          `yaml:"gateway_only" help:"there is no edge: all reports come through the gateway"`
	Gate        bool          `yaml:"gate" help:"let this relay admit devices to stock NATS servers, by auth callout"`
	RateLimit   int           `yaml:"rate_limit" help:"reports a second that each HTTP ingress accepts"`

	IssuerListen   string `yaml:"issuer_listen" help:"address of the issuer of passes; with serve, it turns passes on"`
	IssuerURL      string `yaml:"issuer_url" help:"where aggregators reach the issuer, which turns passes on; off turns them off"`
	SignInProvider string `yaml:"signin_provider" help:"URL of the OpenID provider whose sign-in tokens the issuer accepts: their iss"`
	SignInAudience string `yaml:"signin_audience" help:"the aud that those tokens must have"`
	PassAllowance  int    `yaml:"pass_allowance" help:"passes that the issuer gives each account for one day"`
	PassDays       int    `yaml:"pass_days" help:"how many days back the issuer signs for (default 45)"`
}

// Check refuses numbers out of range. Addresses are checked where they are used.
func (s Settings) Check() error {
	limits := []struct {
		name        string
		value, most int
	}{
		{"pass_allowance", s.PassAllowance, 10_000}, {"pass_days", s.PassDays, 1000},
		{"replicas", s.Replicas, 5}, {"max_stream_gb", s.MaxStreamGB, 1 << 20}, {"rate_limit", s.RateLimit, 100_000_000},
	}
	for _, limit := range limits {
		if limit.value < 0 || limit.value > limit.most {
			return fmt.Errorf("%s is %d; it must be from 1 to %d, or 0 for the default", limit.name, limit.value, limit.most)
		}
	}
	if s.Retention < 0 {
		return fmt.Errorf("retention is %s; it must not be negative", s.Retention)
	}
	return nil
}
