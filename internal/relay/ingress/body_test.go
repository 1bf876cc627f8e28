package ingress

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

func FuzzList(f *testing.F) {
	one := append([]byte{0, 0, 0, byte(report.HeaderSize), report.Format}, make([]byte, report.HeaderSize-1)...)
	for _, seed := range [][]byte{nil, one, bytes.Repeat(one, 2), one[:9], {0xff, 0xff, 0xff, 0xff}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		messages, refused := parseReports(report.ListMediaType, body)
		var again []byte
		for _, message := range messages {
			again = append(binary.BigEndian.AppendUint32(again, uint32(len(message.Data))), message.Data...)
			if _, ok := report.ParseSubject(message.Subject); !ok || bus.HasWildcard(message.Subject) {
				t.Errorf("the subject is %q", message.Subject)
			}
		}
		if refused == nil && !bytes.Equal(again, body) || refused != nil && len(messages) > 0 {
			t.Errorf("%x was read as %x, %v", body, again, refused)
		}
	})
}
