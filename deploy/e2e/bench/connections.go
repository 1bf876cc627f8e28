package main

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
)

// concurrentDevices is how many connections are open at once.
const concurrentDevices = 64

// throughOwnConnections sends each report on a TLS connection of its own, as real devices do.
func throughOwnConnections(ctx context.Context, l *load, byHTTP bool) (row, error) {
	running, err := rig.Start(ctx, rig.Options{Project: l.project, Aggregators: 1, TLS: true})
	if err != nil {
		return row{}, err
	}
	defer running.Close()
	url, err := running.AddHTTPSRelay(ctx)
	if err != nil {
		return row{}, err
	}
	device, err := running.Home.Device()
	if err != nil {
		return row{}, err
	}
	if byHTTP {
		device.URL = url
	}

	spent := newMeter(running)
	devices, sending := errgroup.WithContext(ctx)
	devices.SetLimit(concurrentDevices)
	for _, sealed := range l.reports {
		devices.Go(func() error {
			edge, err := transport.Dial(sending, device)
			if err != nil {
				return err
			}
			defer edge.Close()
			return fleet.Send(sending, edge, [][]byte{sealed}, fleet.Options{})
		})
	}
	if err := devices.Wait(); err != nil {
		return row{}, err
	}
	err = l.finish(ctx, running)
	return spent.read(l), err
}
