package main

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/hushgram/hushgram/producers"
)

// answer is one line to the host.
type answer struct {
	ID     json.RawMessage `json:"id"`
	OK     bool            `json:"ok"`
	Error  *failure        `json:"error,omitempty"`
	Status *status         `json:"status,omitempty"`
}

type failure struct {
	// Reason is a fixed phrase for programs to compare, if the device's rules have one for the case.
	Reason  producers.Reason `json:"reason,omitempty"`
	Message string           `json:"message"`
}

func newFailure(err error) *failure {
	if err == nil {
		return nil
	}
	reason, _ := errors.AsType[producers.Reason](err)
	return &failure{reason, err.Error()}
}

// status is [producers.Status] as the protocol spells it.
type status struct {
	Consent    producers.Consent          `json:"consent"`
	SpentToday float64                    `json:"spent_today"`
	Spending   []spending                 `json:"spending"`
	Records    []record                   `json:"records"`
	Drops      map[producers.Reason]int64 `json:"drops"`
	Replaced   int64                      `json:"replaced"`
	Problem    string                     `json:"problem"`
	Text       string                     `json:"text"`
}

type spending struct {
	Metric  string  `json:"metric"`
	Reports int64   `json:"reports"`
	Epsilon float64 `json:"epsilon"`
}

type record struct {
	Metric   string            `json:"metric"`
	Recorded time.Time         `json:"recorded"`
	Outcome  producers.Outcome `json:"outcome"`
	Epsilon  float64           `json:"epsilon"`
	Cause    *failure          `json:"cause"`
	Value    string            `json:"value"`
}

func newStatus(s producers.Status) *status {
	converted := &status{
		Consent: s.Consent, SpentToday: s.SpentToday, Spending: []spending{}, Records: []record{},
		Drops: s.Drops, Replaced: s.Replaced, Text: s.String(),
	}
	if converted.Drops == nil {
		converted.Drops = map[producers.Reason]int64{}
	}
	for _, metric := range s.Spending {
		converted.Spending = append(converted.Spending, spending(metric))
	}
	for _, r := range s.Records {
		converted.Records = append(converted.Records, record{r.Metric, r.Recorded, r.Outcome, r.Epsilon, newFailure(r.Cause), r.Value})
	}
	if s.Problem != nil {
		converted.Problem = s.Problem.Error()
	}
	return converted
}
