package ingress

import (
	"encoding/binary"

	"github.com/hushgram/hushgram/internal/relay/intake"
	"github.com/hushgram/hushgram/internal/report"
)

const (
	maxListBytes   = 1 << 20
	maxListReports = 1000
	lengthSize     = 4
)

var bodyLimits = map[string]int64{report.MediaType: report.MaxSize, report.ListMediaType: maxListBytes}

// splitBody returns the reports of a request's body, without looking into them.
func splitBody(mediaType string, body []byte) ([][]byte, *intake.Refusal) {
	if mediaType == report.MediaType {
		return [][]byte{body}, nil
	}
	if len(body) == 0 {
		return nil, badList
	}
	var reports [][]byte
	for len(body) > 0 {
		if len(reports) == maxListReports {
			return nil, tooLarge
		}
		if len(body) < lengthSize || int64(binary.BigEndian.Uint32(body)) > int64(len(body)-lengthSize) {
			return nil, badList
		}
		end := lengthSize + int(binary.BigEndian.Uint32(body))
		reports, body = append(reports, body[lengthSize:end]), body[end:]
	}
	return reports, nil
}
