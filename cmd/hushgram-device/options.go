package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hushgram/hushgram/producers"
)

// options are [producers.Options] as the call "open" gives them.
type options struct {
	Dir            string `json:"dir"`
	URL            string `json:"url"`
	Token          string `json:"token"`
	Signer         string `json:"signer"`
	CAFile         string `json:"ca_file"`
	AllowPlaintext bool   `json:"allow_plaintext"`
	GatewayKeys    []byte `json:"gateway_keys"`
	Manifest       []byte `json:"manifest"`
	Issuer         string `json:"issuer"`

	Consent          producers.Consent `json:"consent"`
	AllowCI          bool              `json:"allow_ci"`
	Caps             caps              `json:"caps"`
	Pin              json.RawMessage   `json:"pin"`
	Observed         map[string]string `json:"observed"`
	UsageMetrics     bool              `json:"usage_metrics"`
	FirstUse         string            `json:"first_use"`
	Longitudinal     []string          `json:"longitudinal"`
	PublicDimensions map[string]string `json:"public_dimensions"`
	Crowds           crowds            `json:"crowds"`
	Outbox           int               `json:"outbox"`
}

type caps struct {
	Report   float64 `json:"report"`
	Daily    float64 `json:"daily"`
	Lifetime float64 `json:"lifetime"`
	Delta    float64 `json:"delta"`
}

type crowds struct {
	Metrics        []string `json:"metrics"`
	PublicLabels   []string `json:"public_labels"`
	FirstShuffler  string   `json:"first_shuffler"`
	SecondShuffler string   `json:"second_shuffler"`
}

var rules = map[string]producers.Rule{"latest": producers.Latest, "any": producers.Any, "sum": producers.Sum, "max": producers.Max}

func parseOptions(data json.RawMessage, signInToken func(context.Context) (string, error)) (producers.Options, error) {
	var o options
	if err := decodeStrictly(data, &o); err != nil {
		return producers.Options{}, fmt.Errorf("options: %w; see docs/pipe.md", err)
	}
	firstUse, err := parseFirstUse(o.FirstUse, time.Local)
	if err != nil {
		return producers.Options{}, err
	}
	parsed := producers.Options{
		Dir: o.Dir, Signer: o.Signer, Manifest: o.Manifest,
		Edge:    producers.Edge{URL: o.URL, Token: o.Token, CAFile: o.CAFile, AllowPlaintext: o.AllowPlaintext, GatewayKeys: o.GatewayKeys},
		Consent: o.Consent, AllowCI: o.AllowCI, Caps: producers.Caps(o.Caps), Pin: o.Pin,
		Observed: map[string]producers.Rule{}, UsageMetrics: o.UsageMetrics, Longitudinal: o.Longitudinal, PublicDimensions: o.PublicDimensions,
		Crowds: producers.Crowds{
			Metrics: o.Crowds.Metrics, PublicLabels: o.Crowds.PublicLabels,
			FirstShuffler: o.Crowds.FirstShuffler, SecondShuffler: o.Crowds.SecondShuffler,
		},
		Outbox: o.Outbox, FirstUse: firstUse,
	}
	for metric, name := range o.Observed {
		rule, known := rules[name]
		if !known {
			return producers.Options{}, fmt.Errorf("options: observed gives %.70q the rule %.20q; use latest, any, sum or max", metric, name)
		}
		parsed.Observed[metric] = rule
	}
	if o.Issuer != "" {
		parsed.Passes = producers.PassesFrom(o.Issuer, signInToken)
	}
	return parsed, nil
}

// parseFirstUse reads a time, which is local unless it has an offset. A date alone stands for the
// end of that day: its start may fall on an earlier day in UTC, and a new user would then not count as new.
func parseFirstUse(text string, local *time.Location) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if len(text) == len(time.DateOnly) {
		text += "T23:59:59"
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05"} {
		if parsed, err := time.ParseInLocation(layout, text, local); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, errors.New("options: first_use is not a time or a date; write it as 2026-05-17T09:30:00Z or 2026-05-17")
}
