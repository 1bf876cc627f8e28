package system

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/relay/gate"
)

//go:embed hushgram.yaml
var sampleProject []byte

const gitIgnore = "/edge/\n/shuffler/\n/collector/\n/device/\n/analyst/\n/data/\n"

// Init writes keys and credentials into a folder, in a subfolder for each party, and a commented
// project file unless there is one. It never replaces a secret.
func Init(dir string, kem config.KEM) error {
	home := Home{Dir: dir}
	for _, party := range partyFolders {
		if _, err := os.Lstat(home.Path(party)); err == nil {
			return fmt.Errorf("%s exists already, and new keys would not open old reports; choose an empty folder", home.Path(party))
		}
	}
	signer, signerErr := keystore.GenerateSigner()
	key, keyErr := keystore.GenerateKey(1, kem)
	gateSeed, seedErr := gate.NewSeed()
	if err := cmp.Or(signerErr, keyErr, seedErr); err != nil {
		return err
	}
	deviceGate, err := gate.New(string(gateSeed), "")
	if err != nil {
		return err
	}
	issuer, err := deviceGate.Issuer()
	if err != nil {
		return err
	}
	contents := map[string][]File{
		newToken():               {EdgeDeviceToken, DeviceToken},
		newToken():               {EdgeRelayToken},
		newToken():               {EdgeGateToken},
		newToken():               {EdgeCoreToken, ShufflerCoreToken, CollectorRelayToken},
		newToken():               {EdgeShufflerToken, ShufflerRelayToken},
		newToken():               {ShufflerToken},
		newToken():               {CollectorToken},
		newToken():               {CollectorAnalystToken, AnalystToken},
		string(gateSeed):         {EdgeGateKey},
		issuer:                   {EdgeGateIssuer},
		signer.Public().String(): {EdgeSignerKey, ShufflerSignerKey, CollectorSignerKey, DeviceSignerKey, AnalystSignerKey},
	}
	for content, files := range contents {
		for _, file := range files {
			if err := keystore.WriteSecret(home.Path(file), []byte(content+"\n")); err != nil {
				return err
			}
		}
	}
	return errors.Join(signer.Save(home.Path(CollectorSigner)), key.Save(home.Path(CollectorKeys)), home.initShufflers(),
		writeIfAbsent(home.Path(ProjectFile), sampleProject), writeIfAbsent(home.Path(".gitignore"), []byte(gitIgnore)))
}

// newToken begins with letters, so that a NATS server never reads it as a number.
func newToken() string { return "hg" + rand.Text() }

func writeIfAbsent(path string, content []byte) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

func (h Home) initShufflers() error {
	for secret, public := range map[File]File{EdgeShufflerKey: DeviceFirstShuffler, ShufflerKey: DeviceSecondShuffler} {
		key := keystore.GenerateShuffler()
		if err := errors.Join(key.Save(h.Path(secret)), keystore.WriteSecret(h.Path(public), []byte(key.Public().String()+"\n"))); err != nil {
			return err
		}
	}
	return nil
}
