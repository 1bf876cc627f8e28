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
	"github.com/hushgram/hushgram/internal/textfile"
)

// ProjectFile is the name of a project's configuration.
const ProjectFile = "hushgram.yaml"

// File is a place in a project's folder. Each party has a folder with all that it needs and
// nothing more, so some secrets are in two.
type File string

var partyFolders = []File{"edge", "shuffler", "collector", "device", "analyst"}

// The files that [Init] writes.
const (
	EdgeDeviceToken File = "edge/device.token"
	EdgeRelayToken  File = "edge/relay.token"
	EdgeGateToken   File = "edge/gate.token"
	EdgeGateKey     File = "edge/gate.key"
	EdgeGateIssuer  File = "edge/gate.pub"
	EdgeCoreToken   File = "edge/core.token"
	EdgeSignerKey   File = "edge/signer.pub"

	CollectorToken        File = "collector/collector.token"
	CollectorRelayToken   File = "collector/relay.token"
	CollectorAnalystToken File = "collector/analyst.token"
	CollectorSigner       File = "collector/signer.key"
	CollectorSignerKey    File = "collector/signer.pub"
	CollectorKeys         File = "collector/keys"

	DeviceToken     File = "device/device.token"
	DeviceSignerKey File = "device/signer.pub"

	AnalystToken     File = "analyst/analyst.token"
	AnalystSignerKey File = "analyst/signer.pub"
)

// Files that the operator adds if Redis needs a password, or a client certificate and its key.
const (
	CollectorRedisPassword    File = "collector/redis.password"
	CollectorRedisCertificate File = "collector/redis.crt"
	CollectorRedisKey         File = "collector/redis.key"
)

// The addresses that apply when the settings give none.
const (
	DefaultEdgeListen = "127.0.0.1:4222"
	DefaultCoreListen = "127.0.0.1:4223"
)

// AnyPort asks for a free port on loopback.
const AnyPort = "127.0.0.1:0"

// Home is a project's folder, with the settings in force.
type Home struct {
	Dir      string
	Settings config.Settings
	// Accounts is needed only to start an embedded server.
	Accounts Accounts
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
	text, err := textfile.ReadKeyText(h.Path(file))
	if err != nil {
		return config.SignerKey{}, h.explainMissing(file, err)
	}
	key, err := config.ParseSignerKey(text)
	if err != nil {
		return config.SignerKey{}, fmt.Errorf("%s: %w", h.Path(file), err)
	}
	return key, nil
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
