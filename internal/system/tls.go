package system

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"

	"github.com/hushgram/hushgram/internal/textfile"
)

// ClientTLS trusts the project's own authorities. It is nil if the settings name none.
func (h Home) ClientTLS() (*tls.Config, error) {
	if h.Settings.TLSCA == "" {
		return nil, nil
	}
	path := h.Path(File(h.Settings.TLSCA))
	authorities, err := textfile.ReadKeyText(path)
	if err != nil {
		return nil, fmt.Errorf("tls_ca: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(authorities)) {
		return nil, fmt.Errorf("tls_ca: %s holds no PEM certificate", path)
	}
	return &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}, nil
}

// redisTLS is [Home.ClientTLS] with a client certificate, which Redis demands by default. That is
// collector/redis.crt, or else the listeners' certificate if a trusted authority made it for clients too.
func (h Home) redisTLS() (*tls.Config, error) {
	trust, err := h.ClientTLS()
	if err != nil {
		return nil, err
	}
	trust = cmp.Or(trust, &tls.Config{MinVersion: tls.VersionTLS12})
	if _, err := os.Stat(h.Path(CollectorRedisCertificate)); err == nil {
		certificate, err := tls.LoadX509KeyPair(h.Path(CollectorRedisCertificate), h.Path(CollectorRedisKey))
		if err != nil {
			return nil, fmt.Errorf("%s and %s must be a PEM certificate and its key: %w", CollectorRedisCertificate, CollectorRedisKey, err)
		}
		trust.Certificates = []tls.Certificate{certificate}
		return trust, nil
	}
	certificate, err := h.listenerCertificate()
	if err != nil {
		return nil, err
	}
	// A Redis that only invites certificates still hangs up on one that it cannot verify.
	if certificate != nil && validForClients(certificate, trust.RootCAs) {
		trust.Certificates = []tls.Certificate{*certificate}
	}
	return trust, nil
}

func validForClients(certificate *tls.Certificate, roots *x509.CertPool) bool {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, encoded := range certificate.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(encoded); err == nil {
			options.Intermediates.AddCert(intermediate)
		}
	}
	_, err := certificate.Leaf.Verify(options)
	return err == nil
}

// listenerCertificate is nil if the settings name none.
func (h Home) listenerCertificate() (*tls.Certificate, error) {
	if h.Settings.TLSCert == "" && h.Settings.TLSKey == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(h.Path(File(h.Settings.TLSCert)), h.Path(File(h.Settings.TLSKey)))
	if err != nil {
		return nil, fmt.Errorf("tls_cert and tls_key must name a PEM certificate and its key: %w", err)
	}
	return &certificate, nil
}

// listener is an address that may be served, with its TLS settings or nil.
type listener struct {
	host string
	port int
	tls  *tls.Config
}

func (l listener) address() string { return net.JoinHostPort(l.host, strconv.Itoa(l.port)) }

// checkListener refuses an address beyond loopback that would carry tokens in the clear.
func (h Home) checkListener(setting, address string) (listener, error) {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return listener{}, fmt.Errorf("%s: %q is not an address; write HOST:PORT, such as 127.0.0.1:4222", setting, address)
	}
	checked := listener{host: host, port: int(port)}
	certificate, err := h.listenerCertificate()
	if err != nil {
		return listener{}, err
	}
	if certificate != nil {
		// A resumed session would link one connection of a device to the next.
		checked.tls = &tls.Config{Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
		return checked, nil
	}
	if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() && host != "localhost" && !h.Settings.BehindProxy {
		return listener{}, fmt.Errorf("%s: %s can be reached from other machines; set tls_cert and tls_key, or pass --behind-proxy if a proxy provides TLS", setting, address)
	}
	return checked, nil
}
