package system

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"path/filepath"

	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/pass/issuer"
)

// Issuer is the service that signs passes.
const Issuer Service = "issuer"

// DefaultIssuerListen applies when the settings give no address.
const DefaultIssuerListen = "127.0.0.1:8473"

// passesOff is the issuer_url that turns passes off.
const passesOff = "off"

// WantsPasses reports whether the settings turn passes on.
func (h Home) WantsPasses() bool {
	return h.Settings.IssuerURL != passesOff && cmp.Or(h.Settings.IssuerURL, h.Settings.IssuerListen) != ""
}

// IssuerURL is where devices reach the issuer.
func (h Home) IssuerURL() string {
	return cmp.Or(h.Settings.IssuerURL, "http://"+cmp.Or(h.Settings.IssuerListen, DefaultIssuerListen))
}

func (s *System) startIssuer() error {
	settings := s.Home.Settings
	opened, err := issuer.Open(issuer.Options{
		File: filepath.Join(s.Home.DataDir(), "issuer.db"), Provider: settings.SignInProvider, Audience: settings.SignInAudience,
		Allowance: settings.PassAllowance, Days: settings.PassDays, Log: s.log, Registry: s.Registry,
	})
	if err != nil {
		return err
	}
	s.onStop(func() { _ = opened.Close() })
	s.issuer = opened
	s.run(opened)
	return s.serveHTTP(Issuer, cmp.Or(settings.IssuerListen, DefaultIssuerListen), opened)
}

// listPassKeys keeps the issuer's keys in the manifest. An aggregator without the signer leaves that to the others.
func (s *System) listPassKeys() error {
	signer, err := s.Home.Signer()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	core, coreErr := s.ConnectCore(bus.CollectorUser, CollectorToken)
	source, sourceErr := s.passKeySource()
	if err := cmp.Or(err, coreErr, sourceErr); err != nil {
		return err
	}
	lister := &aggregator.PassKeyLister{
		Authority: aggregator.NewAuthority(core, signer, s.Home.Path(CollectorKeys)),
		Source:    source, Off: s.Home.Settings.IssuerURL == passesOff, Log: s.log,
	}
	// The keys are listed before this process takes a report, so that none gets in without a pass.
	if s.roles.Core && source != nil {
		_ = lister.Update(s.ctx) // Run repeats the update, and logs its error.
	}
	s.run(lister)
	return nil
}

// passKeySource is nil if the settings name no issuer.
func (s *System) passKeySource() (issuer.KeySource, error) {
	switch url := s.Home.Settings.IssuerURL; {
	case url == passesOff, url == "" && s.issuer == nil:
		return nil, nil
	case s.issuer != nil:
		return s.issuer.Key, nil
	default:
		trust, err := s.Home.ClientTLS()
		if err != nil {
			return nil, err
		}
		return issuer.Remote(url, &http.Transport{TLSClientConfig: trust, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true})
	}
}
