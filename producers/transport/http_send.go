package transport

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hushgram/hushgram/internal/report"
)

func (t *httpTransport) Send(ctx context.Context, reports [][]byte) ([]bool, error) {
	u := upload{httpTransport: t, reports: reports, acked: make([]bool, len(reports)), rejected: map[int]string{}}
	positions := make([]int, len(reports))
	for i := range positions {
		positions[i] = i
	}
	var err error
	for from := 0; from < len(reports) && err == nil; {
		to := from + fitRequest(reports[from:])
		err = u.post(ctx, positions[from:to])
		from = to
	}
	err = cmp.Or(err, u.postponed)
	if err != nil {
		err = fmt.Errorf("send reports: %w", err)
	}
	return u.acked, withRejected(err, u.rejected)
}

// upload is one call of Send.
type upload struct {
	*httpTransport
	reports  [][]byte
	acked    []bool
	rejected map[int]string
	// postponed says why a report must be sent again, when that did not keep others from being sent.
	postponed error
}

// post sends the reports at some positions. It returns an error if sending more would be useless.
func (u *upload) post(ctx context.Context, positions []int) error {
	var reports [][]byte
	for _, i := range positions {
		reports = append(reports, u.reports[i])
	}
	mediaType, body := encodeReports(reports)
	answer, err := u.call(ctx, http.MethodPost, report.ReportsPath, mediaType, body)
	refusal := parseAnswer(answer.body)
	if refusal.isRefusal() {
		u.edge.noteTime(unixTime(refusal.Time))
	}
	switch tooLarge := answer.status == http.StatusRequestEntityTooLarge; {
	case refusal.isRefusal() && len(refusal.Refused) > 0:
		return u.postRest(ctx, positions, refusal)
	case err != nil:
		return err
	case answer.status == http.StatusNoContent:
		u.edge.noteTime(answer.date)
		u.acknowledge(positions)
	case answer.status != http.StatusBadRequest && !tooLarge:
		return answer.unexpected()
	case len(positions) > 1: // Splitting the list in two isolates the bad reports, so that the others still get through.
		if err := u.post(ctx, positions[:len(positions)/2]); err != nil {
			return err
		}
		return u.post(ctx, positions[len(positions)/2:])
	case refusal.isFinal():
		u.rejected[positions[0]] = refusal.explanation()
	case refusal.isRefusal():
		u.postponed = refusal.notStored()
	case u.endToEnd, !hasRoute(body):
		u.rejected[positions[0]] = malformed
	case tooLarge:
		u.postponed = answer.unexpected()
	default: // A proxy or a firewall may have written this answer, so the report is kept.
		return answer.unexpected()
	}
	return nil
}

// postRest deals with a refusal that names the reports at fault, and sends the others again unless the edge has stored them.
func (u *upload) postRest(ctx context.Context, positions []int, refusal edgeAnswer) error {
	rest := slices.Clone(positions)
	for _, refused := range refusal.Refused {
		if refused.Index < 0 || refused.Index >= len(positions) {
			return errors.New("the edge's refusal names a report that was not sent")
		}
		rest[refused.Index] = -1
		switch position := positions[refused.Index]; {
		case refused.Retry:
			u.postponed = refusal.notStored()
		case refused.Reason == refusal.Reason:
			u.rejected[position] = refusal.explanation()
		default:
			u.rejected[position] = fmt.Sprintf("%.50q", refused.Reason)
		}
	}
	rest = slices.DeleteFunc(rest, func(position int) bool { return position < 0 })
	if refusal.RestStored || len(rest) == 0 {
		u.acknowledge(rest)
		return nil
	}
	return u.post(ctx, rest)
}

func (u *upload) acknowledge(positions []int) {
	for _, i := range positions {
		u.acked[i] = true
	}
}

func hasRoute(sealed []byte) bool {
	_, err := report.ParseRoute(sealed)
	return err == nil
}

// fitRequest returns how many of the reports go in one request, which is at least one.
func fitRequest(reports [][]byte) int {
	size := 0
	for i, sealed := range reports {
		size += lengthSize + len(sealed)
		if i == maxRequestReports || i > 0 && size > maxRequestBytes {
			return i
		}
	}
	return len(reports)
}

func encodeReports(reports [][]byte) (mediaType string, body []byte) {
	if len(reports) == 1 {
		return report.MediaType, reports[0]
	}
	for _, sealed := range reports {
		body = append(binary.BigEndian.AppendUint32(body, uint32(len(sealed))), sealed...)
	}
	return report.ListMediaType, body
}
