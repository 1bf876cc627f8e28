package ingress

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/report"
)

const (
	maxListBytes   = 1 << 20
	maxListReports = 1000
	lengthSize     = 4
)

var bodyLimits = map[string]int64{report.MediaType: report.MaxSize, report.ListMediaType: maxListBytes}

// parseReports gives a message for each report of a body, or none if any is at fault.
func parseReports(mediaType string, body []byte) ([]*nats.Msg, *refusal) {
	reports := [][]byte{body}
	if mediaType == report.ListMediaType {
		list, refused := splitList(body)
		if refused != nil {
			return nil, refused
		}
		reports = list
	}
	messages := make([]*nats.Msg, len(reports))
	for i, sealed := range reports {
		route, err := report.ParseRoute(sealed)
		if err != nil {
			return nil, malformed(fmt.Errorf("report %d: %w", i+1, err))
		}
		messages[i] = &nats.Msg{Subject: route.Subject(), Data: sealed}
	}
	return messages, nil
}

func countCrowds(messages []*nats.Msg) (count int) {
	for _, message := range messages {
		if report.Kind(message.Data[1]) == report.Crowd {
			count++
		}
	}
	return count
}

func splitList(body []byte) ([][]byte, *refusal) {
	if len(body) == 0 {
		return nil, malformed(errors.New("the list is empty"))
	}
	var reports [][]byte
	for len(body) > 0 {
		if len(reports) == maxListReports {
			return nil, tooLarge
		}
		if len(body) < lengthSize || int64(binary.BigEndian.Uint32(body)) > int64(len(body)-lengthSize) {
			return nil, malformed(fmt.Errorf("report %d is cut short; put each after its length in four bytes, big-endian", len(reports)+1))
		}
		end := lengthSize + int(binary.BigEndian.Uint32(body))
		reports, body = append(reports, body[lengthSize:end]), body[end:]
	}
	return reports, nil
}
