package manifests

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/testbed"
)

// certify runs certificate.sh, and returns the certificate that the folder then holds.
func certify(t *testing.T, dir string, names ...string) *x509.Certificate {
	t.Helper()
	testbed.Program(t, "openssl")
	run(t, append([]string{"sh", "compose/certificate.sh", dir}, names...)...)
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	testbed.Check(t, err)
	return pair.Leaf
}

func contents(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	testbed.Check(t, err)
	return content
}

func authorities(t *testing.T, dir string) *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(contents(t, dir, "ca.crt"))
	return roots
}

func TestARenewedCertificatePassesStrictChecksUnderTheBundledAuthority(t *testing.T) {
	dir := t.TempDir()
	first := certify(t, dir, "edge.example.com", "nats-0.nats", "127.0.0.1", "::1")
	bundled := authorities(t, dir)
	renewed := certify(t, dir)
	if renewed.Equal(first) {
		t.Error("the certificate was not renewed")
	}
	for _, name := range []string{"edge.example.com", "nats-0.nats", "127.0.0.1", "::1"} {
		for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
			chains, err := renewed.Verify(x509.VerifyOptions{DNSName: name, Roots: bundled, KeyUsages: []x509.ExtKeyUsage{usage}})
			testbed.Check(t, err)
			if end := chains[0][1].NotAfter; end.Before(time.Now().AddDate(29, 0, 0)) {
				t.Fatalf("the authority ends on %v", end)
			}
		}
	}
	// Python 3.13 sets the same flag by default.
	for _, purpose := range []string{"sslserver", "sslclient"} {
		run(t, "openssl", "verify", "-x509_strict", "-purpose", purpose, "-CAfile", filepath.Join(dir, "ca.crt"), filepath.Join(dir, "tls.crt"))
	}
	key, err := os.Stat(filepath.Join(dir, "authority", "ca.key"))
	testbed.Check(t, err)
	if key.Mode().Perm() != 0o600 {
		t.Errorf("the authority's key has mode %v", key.Mode())
	}
}

func TestARenewalThatClientsWouldRefuseChangesNothing(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	certify(t, dir, "edge.example.com")
	certify(t, other, "edge.example.com")
	before := contents(t, dir, "tls.crt")
	for problem, attempt := range map[string]struct{ authority, name string }{
		"has no ca.key":      {t.TempDir(), "edge.example.com"},
		"does not vouch":     {filepath.Join(other, "authority"), "edge.example.com"},
		"is not a host name": {"", "a.example.com,b.example.com"},
	} {
		command := exec.CommandContext(t.Context(), "sh", rig.Shipped("compose/certificate.sh"), dir, attempt.name)
		command.Env = append(os.Environ(), "AUTHORITY="+attempt.authority)
		if output, err := command.CombinedOutput(); err == nil || !bytes.Contains(output, []byte(problem)) {
			t.Errorf("want a failure with %q, got %v: %s", problem, err, output)
		}
	}
	if !bytes.Equal(before, contents(t, dir, "tls.crt")) {
		t.Error("the certificate was replaced")
	}
}
