package main

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/report"
)

const (
	metricsPerDevice = 10
	// issuerPasses is how many passes each round of the issuer's case signs.
	issuerPasses = 1000

	withoutPassesCase = "Hushgram, 10 metrics a device, passes off"
	withPassesCase    = "Hushgram, 10 metrics a device, passes on"
	issuerCase        = "Issuer of passes, for each pass"
)

// passTrials measures the same reports with and without passes, and the issuer apart. Call cleanUp also after an error.
func passTrials(ctx context.Context, chosen options) (trials []trial, cleanUp func(), err error) {
	if !slices.ContainsFunc([]string{withoutPassesCase, withPassesCase, issuerCase}, chosen.only.MatchString) {
		return nil, func() {}, nil
	}
	bare, err := newLoad(ctx, metricsPerDevice, 3, chosen.reports)
	if err != nil {
		return nil, func() {}, err
	}
	issuer, err := rig.StartIssuer(ctx)
	if err != nil {
		return nil, bare.remove, err
	}
	start := bare.project.Versions[0].Start(bare.window)
	devices, err := byDevice(bare.reports)
	bare.reports = slices.Concat(devices...)
	err = errors.Join(err, issuer.Attach(ctx, start, devices))
	withPasses := *bare
	withPasses.reports = slices.Concat(devices...)

	trials = []trial{
		{name: withoutPassesCase, run: func(ctx context.Context) (row, error) {
			return throughPipeline(ctx, bare, rig.Options{Relays: 1, Aggregators: 1})
		}},
		{name: withPassesCase, run: func(ctx context.Context) (row, error) {
			return throughPipeline(ctx, &withPasses, rig.Options{Relays: 1, Aggregators: 1, Issuer: issuer})
		}},
		{name: issuerCase, run: func(ctx context.Context) (row, error) {
			before := issuer.CPU()
			err := issuer.Attach(ctx, start, slices.Collect(slices.Chunk(make([][]byte, issuerPasses), 1)))
			return row{CPU: microsEach(issuer.CPU()-before, issuerPasses), ReportBytes: pass.Size}, err
		}},
	}
	return trials, func() {
		_ = issuer.Close()
		bare.remove()
	}, err
}

// byDevice deals reports out so that each device has one of every metric.
func byDevice(reports [][]byte) ([][][]byte, error) {
	byMetric := map[config.Fingerprint][][]byte{}
	for _, sealed := range reports {
		route, err := report.ParseRoute(sealed)
		if err != nil {
			return nil, err
		}
		byMetric[route.Version] = append(byMetric[route.Version], sealed)
	}
	devices := make([][][]byte, len(reports)/len(byMetric))
	for ofMetric := range maps.Values(byMetric) {
		for i, sealed := range ofMetric {
			devices[i] = append(devices[i], sealed)
		}
	}
	return devices, nil
}
