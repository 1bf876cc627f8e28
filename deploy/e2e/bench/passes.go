package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/report"
)

const (
	metricsPerDevice = 10
	// issuerPasses is how many passes each round of the issuer's case signs.
	issuerPasses = 500
)

// passTrials measures devices' reports with and without passes, and the issuer apart. Each case has
// a project of its own, because a project remembers that passes were turned on.
func passTrials(reports int) []trial {
	pipeline := func(ctx context.Context, issuer *rig.Issuer) (row, error) {
		return withLoad(ctx, metricsPerDevice, 3, reports, func(l *load) (row, error) {
			devices, err := byDevice(l.reports)
			if err == nil && issuer != nil {
				err = issuer.Attach(ctx, l.project.Versions[0].Start(l.window), devices)
			}
			if err != nil {
				return row{}, err
			}
			l.reports = slices.Concat(devices...)
			return throughPipeline(ctx, l, rig.Options{Relays: 1, Aggregators: 1, Issuer: issuer})
		})
	}
	return []trial{
		{name: "Hushgram, 10 metrics a device, passes off", run: func(ctx context.Context) (row, error) { return pipeline(ctx, nil) }},
		{name: "Hushgram, 10 metrics a device, passes on", run: withIssuer(pipeline)},
		{name: "Issuer of passes, for each pass", run: withIssuer(measureIssuer)},
	}
}

func withIssuer(measure func(context.Context, *rig.Issuer) (row, error)) func(context.Context) (row, error) {
	return func(ctx context.Context) (row, error) {
		issuer, err := rig.StartIssuer(ctx)
		if err != nil {
			return row{}, err
		}
		result, err := measure(ctx, issuer)
		return result, errors.Join(err, issuer.Close())
	}
}

func measureIssuer(ctx context.Context, issuer *rig.Issuer) (row, error) {
	now, devices := time.Now(), slices.Collect(slices.Chunk(make([][]byte, 1+issuerPasses), 1))
	// The first pass also makes the day's key.
	if err := issuer.Attach(ctx, now, devices[:1]); err != nil {
		return row{}, err
	}
	before := issuer.CPU()
	err := issuer.Attach(ctx, now, devices[1:])
	return row{CPU: microsEach(issuer.CPU()-before, issuerPasses), ReportBytes: pass.Size}, err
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
