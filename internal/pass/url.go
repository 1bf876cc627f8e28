package pass

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
)

// CheckURL refuses an address at which anyone on the path could read a sign-in token or replace a key.
func CheckURL(party, address string) error {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.User != nil {
		return fmt.Errorf("the URL of %s is malformed; give one such as https://example.com", party)
	}
	ip, _ := netip.ParseAddr(parsed.Hostname())
	loopback := ip.IsLoopback() || strings.EqualFold(parsed.Hostname(), "localhost")
	if parsed.Scheme != "https" && (parsed.Scheme != "http" || !loopback) {
		return fmt.Errorf("the URL of %s must begin with https://, or with http:// on loopback", party)
	}
	return nil
}
