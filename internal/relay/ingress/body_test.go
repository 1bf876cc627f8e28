package ingress

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/hushgram/hushgram/internal/report"
)

func FuzzList(f *testing.F) {
	one := append([]byte{0, 0, 0, byte(report.HeaderSize), report.Format}, make([]byte, report.HeaderSize-1)...)
	for _, seed := range [][]byte{nil, one, bytes.Repeat(one, 2), one[:9], {0xff, 0xff, 0xff, 0xff}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		reports, refusal := splitBody(report.ListMediaType, body)
		var again []byte
		for _, sealed := range reports {
			again = append(binary.BigEndian.AppendUint32(again, uint32(len(sealed))), sealed...)
		}
		if refusal == nil && !bytes.Equal(again, body) || refusal != nil && len(reports) > 0 {
			t.Errorf("%x was read as %x, %v", body, again, refusal)
		}
	})
}
