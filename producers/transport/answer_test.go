package transport

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"
)

func TestARefusalThatNamesReportsSparesTheOthers(t *testing.T) {
	const named = `{"error":{"code":400,"description":"too late"},"reason":"late","retry":false,"time":1798883940,` +
		`"refused":[{"index":1,"reason":"late","retry":false},{"index":2,"reason":"unknown_key","retry":true}]`
	for ending, wantRequests := range map[string]int{"}": 2, `,"rest_stored":true}`: 1} {
		requests := 0
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests++
			w.Header()["Date"] = nil
			if requests > 1 {
				w.WriteHeader(http.StatusNoContent)
				return
			}
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, named+ending)
		}))
		var edgeTime time.Time
		edge, err := DialWithProgress(t.Context(), Options{URL: server.URL}, func() {}, func(now time.Time) { edgeTime = now })
		if err != nil {
			t.Fatal(err)
		}
		acked, err := edge.Send(t.Context(), [][]byte{{0}, {1}, {2}, {3}})
		edge.Close()
		server.Close()
		rejected, _ := errors.AsType[*RejectedError](err)
		if rejected == nil || !slices.Equal(rejected.Reports, []int{1}) || !slices.Equal(acked, []bool{true, false, false, true}) ||
			requests != wantRequests || edgeTime.Unix() != 1798883940 {
			t.Errorf("acked %v in %d requests, at %v: %v", acked, requests, edgeTime, err)
		}
	}
}

func TestOnlyARefusalWithAReasonAndNoRetryIsFinal(t *testing.T) {
	for text, want := range map[string][2]bool{
		`{"stream":"REPORTS","seq":7}`:                          {true, false},
		`{"stream":"REPORTS","seq":1,"time":1798883940}`:        {true, false},
		`{"error":{"code":400},"reason":"new","retry":false}`:   {false, true},
		`{"error":{"code":503},"reason":"full","retry":true}`:   {},
		`{"error":{"code":503},"stream":"REPORTS","seq":1}`:     {},
		`{"reason":"blocked"}`:                                  {},
		`{"reason":"late","retry":false,"time":"then"} <html/>`: {},
	} {
		if a := parseAnswer([]byte(text)); [2]bool{a.isAcknowledgement(), a.isFinal()} != want {
			t.Errorf("%s is an acknowledgement: %v, and final: %v", text, a.isAcknowledgement(), a.isFinal())
		}
	}
}
