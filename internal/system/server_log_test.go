package system

import (
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

func TestTheServersLogNamesNoSender(t *testing.T) {
	for message, shown := range map[string]bool{
		"Filestore [RESULTS] Stream state outdated, last block has additional entries, will rebuild":     true,
		"Filestore [REPORTS] Critical write error: write /home/user/data/1.blk: no space left on device": true,
		"JetStream stream 'EDGE > REPORTS' critical write error: write /srv/client/1.blk: I/O error":     true,
		"Dropping messages due to excessive stream ingest rate on 'EDGE' > 'REPORTS': IPQ len limit":     true,
		"192.0.2.7:51234 - cid:9 - Slow Consumer Detected":                                               false,
		"[2001:db8::7]:51234 - wid:9 - maximum subscriptions exceeded":                                   false,
		"pipe - cid:4 - Readloop processing time: 3s":                                                    false,
		`Replacing old client since both have the same client ID "phone-7"`:                              false,
		`Internal subscription on "_I.phone-7.1" took too long: 3s`:                                      false,
		"Error reading PROXY protocol header from 192.0.2.7:1: EOF":                                      false,
	} {
		var log strings.Builder
		newServerLog(zerolog.New(&log).Level(zerolog.InfoLevel)).Warnf("%s", message)
		if (log.Len() > 0) != shown {
			t.Errorf("%q was logged as %q", message, &log)
		}
	}
}
