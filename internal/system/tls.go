package system

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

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
	// Even where certificates are optional, Redis closes the connection on one that it cannot verify.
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
