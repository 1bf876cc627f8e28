package system

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/relay"
	"github.com/hushgram/hushgram/internal/textfile"
)

// The files of a crowd's two stages, which [Init] writes.
const (
	EdgeShufflerKey   File = "edge/shuffler.key"
	EdgeShufflerToken File = "edge/shuffler.token"

	ShufflerKey        File = "shuffler/shuffler.key"
	ShufflerToken      File = "shuffler/shuffler.token"
	ShufflerRelayToken File = "shuffler/relay.token"
	ShufflerCoreToken  File = "shuffler/core.token"
	ShufflerSignerKey  File = "shuffler/signer.pub"

	DeviceFirstShuffler  File = "device/first-shuffler.pub"
	DeviceSecondShuffler File = "device/second-shuffler.pub"
)

// DefaultShufflerListen is the second stage's address when it runs apart from the edge.
const DefaultShufflerListen = "127.0.0.1:4224"

// Shuffler is the NATS server of a crowd's second stage.
const Shuffler Service = "shuffler"

func (h Home) initShufflers() error {
	for secret, public := range map[File]File{EdgeShufflerKey: DeviceFirstShuffler, ShufflerKey: DeviceSecondShuffler} {
		key := keystore.GenerateShuffler()
		if err := errors.Join(key.Save(h.Path(secret)), keystore.WriteSecret(h.Path(public), []byte(key.Public().String()+"\n"))); err != nil {
			return err
		}
	}
	return nil
}

// Shufflers reads the public keys that an app pins.
func (h Home) Shufflers() (keys config.Shufflers, _ error) {
	for file, key := range map[File]*config.ShufflerKey{DeviceFirstShuffler: &keys.First, DeviceSecondShuffler: &keys.Second} {
		text, err := textfile.ReadKeyText(h.Path(file))
		if err != nil {
			return keys, h.explainMissing(file, err)
		}
		if *key, err = config.ParseShufflerKey(text); err != nil {
			return keys, fmt.Errorf("%s: %w", h.Path(file), err)
		}
	}
	return keys, nil
}

// firstStage gives relays what there is for crowds. An edge that takes none needs neither part.
func (s *System) firstStage() (stage relay.FirstStage, err error) {
	if stage.Key, err = keystore.LoadShuffler(s.Home.Path(EdgeShufflerKey)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return stage, err
	}
	if s.shuffler == nil && s.Home.Settings.ShufflerURL == "" {
		return stage, nil
	}
	stage.Second, err = s.connect(s.shuffler, bus.Endpoint{URL: s.Home.Settings.ShufflerURL, User: bus.RelayUser, Guest: true}, EdgeShufflerToken)
	return stage, err
}

// startShuffler runs the second stage with a server of its own, which neither the edge nor the
// collector can read. Beside an embedded edge, that listens only if it is given an address.
func (s *System) startShuffler() error {
	options := relay.ShufflerOptions{Log: s.log}
	var err error
	if options.Key, err = keystore.LoadShuffler(s.Home.Path(ShufflerKey)); err != nil {
		return s.Home.explainMissing(ShufflerKey, err)
	}
	if options.Signer, err = s.Home.SignerKey(ShufflerSignerKey); err != nil {
		return err
	}
	variables, err := s.Home.secrets(map[string]File{"SHUFFLER_TOKEN": ShufflerToken, "RELAY_TOKEN": ShufflerRelayToken})
	if err != nil {
		return err
	}
	address := s.Home.Settings.ShufflerListen
	server, err := s.serverOptions(string(Shuffler), cmp.Or(address, DefaultShufflerListen), s.Home.Accounts.Shuffler, variables)
	if err != nil {
		return err
	}
	// A pin that a power cut undid could let a window be released twice.
	server.SyncAlways, server.DontListen = !s.roles.Throwaway, s.roles.Edge && address == ""
	if s.shuffler, err = s.startServer(server); err != nil {
		return err
	}
	if !server.DontListen {
		s.Home.Settings.ShufflerURL = s.listening(Shuffler, s.shuffler.ClientURL())
	}
	if options.Own, err = s.connect(s.shuffler, bus.Endpoint{User: bus.ShufflerUser}, ShufflerToken); err != nil {
		return err
	}
	if err := options.Own.SetUpShuffler(s.ctx); err != nil {
		return err
	}
	if options.Core, err = s.ConnectCore(bus.RelayUser, ShufflerCoreToken); err != nil {
		return err
	}
	s.run(relay.NewShuffler(options))
	return nil
}
