package system

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/internal/textfile"
)

// ProjectFile is the name of a project's configuration.
const ProjectFile = "hushgram.yaml"

// File is a path in a project's folder. Each party has a subfolder with only the files that it
// needs, so some secrets are stored twice.
type File string

var partyFolders = []File{"edge", "shuffler", "collector", "device", "analyst"}

// The files that [Init] writes.
const (
	EdgeDeviceToken   File = "edge/device.token"
	EdgeRelayToken    File = "edge/relay.token"
	EdgeGateToken     File = "edge/gate.token"
	EdgeGateKey       File = "edge/gate.key"
	EdgeGateIssuer    File = "edge/gate.pub"
	EdgeCoreToken     File = "edge/core.token"
	EdgeSignerKey     File = "edge/signer.pub"
	EdgeShufflerKey   File = "edge/shuffler.key"
	EdgeShufflerToken File = "edge/shuffler.token"

	ShufflerKey        File = "shuffler/shuffler.key"
	ShufflerToken      File = "shuffler/shuffler.token"
	ShufflerRelayToken File = "shuffler/relay.token"
	ShufflerCoreToken  File = "shuffler/core.token"
	ShufflerSignerKey  File = "shuffler/signer.pub"

	CollectorToken        File = "collector/collector.token"
	CollectorRelayToken   File = "collector/relay.token"
	CollectorAnalystToken File = "collector/analyst.token"
	CollectorSigner       File = "collector/signer.key"
	CollectorSignerKey    File = "collector/signer.pub"
	CollectorKeys         File = "collector/keys"

	DeviceToken          File = "device/device.token"
	DeviceSignerKey      File = "device/signer.pub"
	DeviceFirstShuffler  File = "device/first-shuffler.pub"
	DeviceSecondShuffler File = "device/second-shuffler.pub"

	AnalystToken     File = "analyst/analyst.token"
	AnalystSignerKey File = "analyst/signer.pub"
)

// Files that the operator adds if Redis needs a password, or a client certificate and its key.
const (
	CollectorRedisPassword    File = "collector/redis.password"
	CollectorRedisCertificate File = "collector/redis.crt"
	CollectorRedisKey         File = "collector/redis.key"
)

// CollectorGatewayKeys is the folder of the gateway's keys. It is made when a gateway first starts.
const CollectorGatewayKeys File = "collector/gateway"

// The addresses that apply when the settings give none.
const (
	DefaultEdgeListen     = "127.0.0.1:4222"
	DefaultCoreListen     = "127.0.0.1:4223"
	DefaultShufflerListen = "127.0.0.1:4224"
)

// AnyPort asks for a free port on loopback.
const AnyPort = "127.0.0.1:0"

// Home is a project's folder, with the settings in force.
type Home struct {
	Dir      string
	Settings config.Settings
	// Accounts is needed only to start an embedded server.
	Accounts Accounts
	// AppCaps repeats the caps that the app sets, for the page's audit. It is nil for the defaults.
	AppCaps *policy.Caps
}

// Path locates a file, or a path from the settings.
func (h Home) Path(file File) string {
	if filepath.IsAbs(string(file)) {
		return string(file)
	}
	return filepath.Join(h.Dir, filepath.FromSlash(string(file)))
}

// DataDir is the folder of the embedded servers and store.
func (h Home) DataDir() string { return h.Path(File(cmp.Or(h.Settings.Data, "data"))) }

// Secret reads a token.
func (h Home) Secret(file File) (string, error) {
	secret, err := keystore.ReadSecret(h.Path(file))
	return secret, h.explainMissing(file, err)
}

// SignerKey reads a party's copy of the signer's public key.
func (h Home) SignerKey(file File) (config.SignerKey, error) {
	return readKey(h, file, config.ParseSignerKey)
}

// Signer reads the collector's signing key.
func (h Home) Signer() (*keystore.Signer, error) {
	signer, err := keystore.LoadSigner(h.Path(CollectorSigner))
	return signer, h.explainMissing(CollectorSigner, err)
}

func (h Home) explainMissing(file File, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		party, _, _ := strings.Cut(string(file), "/")
		return fmt.Errorf("%s: %w; run `hushgram init`, or copy the project's %s folder here", h.Path(file), fs.ErrNotExist, party)
	}
	return err
}

// EdgeURL is where clients reach the edge.
func (h Home) EdgeURL() string {
	return cmp.Or(h.Settings.EdgeURL, "nats://"+cmp.Or(h.Settings.EdgeListen, DefaultEdgeListen))
}

// CoreURL is where clients reach the core.
func (h Home) CoreURL() string {
	return cmp.Or(h.Settings.CoreURL, "nats://"+cmp.Or(h.Settings.CoreListen, DefaultCoreListen))
}

// Shufflers reads the public keys that an app pins.
func (h Home) Shufflers() (config.Shufflers, error) {
	first, firstErr := readKey(h, DeviceFirstShuffler, config.ParseShufflerKey)
	second, secondErr := readKey(h, DeviceSecondShuffler, config.ParseShufflerKey)
	return config.Shufflers{First: first, Second: second}, cmp.Or(firstErr, secondErr)
}

func readKey[Key any](h Home, file File, parse func(string) (Key, error)) (key Key, err error) {
	text, err := textfile.ReadKeyText(h.Path(file))
	if err != nil {
		return key, h.explainMissing(file, err)
	}
	key, err = parse(text)
	if err != nil {
		return key, fmt.Errorf("%s: %w", h.Path(file), err)
	}
	return key, nil
}
