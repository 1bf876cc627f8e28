package dashboard

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
)

// Relays and aggregators both write far more often than this.
const heartbeatTimeout = 30 * time.Second

// health has no count of reports and no depth of a queue, for any metric: those are results,
// and some metrics release none before a window is final.
type health struct {
	OK          bool           `json:"ok"`
	Aggregators int            `json:"aggregators"`
	Sources     []sourceHealth `json:"sources"`
}

type sourceHealth struct {
	Name string `json:"name"`
	// AgeSeconds is the time since a relay last sent the source's watermark, on the core's clock.
	AgeSeconds float64 `json:"watermark_age_seconds"`
	OK         bool    `json:"ok"`
}

func (d *dashboard) serveHealth(w http.ResponseWriter, r request) error {
	keys, stream, err := d.status.Keys(r.Context(), ">")
	if err != nil {
		return err
	}
	state := health{OK: d.ready == nil || d.ready() == nil, Sources: []sourceHealth{}}
	for _, key := range keys {
		record, err := d.status.Peek(r.Context(), key)
		if errors.Is(err, bus.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		age := max(stream.Time.Sub(record.Time), 0)
		if source, found := strings.CutPrefix(key, bus.WatermarkKey("")); found {
			state.Sources = append(state.Sources, sourceHealth{Name: source, AgeSeconds: age.Round(time.Second).Seconds(), OK: age < heartbeatTimeout})
			state.OK = state.OK && age < heartbeatTimeout
		} else if strings.HasPrefix(key, bus.WorkerKey("")) && age < heartbeatTimeout {
			state.Aggregators++
		}
	}
	state.OK = state.OK && state.Aggregators > 0 && len(state.Sources) > 0
	return writeJSON(w, state)
}
