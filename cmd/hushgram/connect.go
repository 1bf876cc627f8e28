package main

import (
	"context"
	"os"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/producers/transport"
	"github.com/hushgram/hushgram/streams"
)

// analyst connects to the core with the credentials in the analyst folder. Close the client when done.
func (p *project) analyst(ctx context.Context) (*streams.Client, *config.Manifest, error) {
	home, err := p.home()
	if err != nil {
		return nil, nil, err
	}
	signer, err := home.SignerKey(system.AnalystSignerKey)
	if err != nil {
		return nil, nil, err
	}
	client, err := home.Analyst()
	if err != nil {
		return nil, nil, err
	}
	manifest, err := client.Manifest(ctx, signer)
	if err != nil {
		client.Close()
		return nil, nil, err
	}
	return client, manifest, nil
}

// collector is a connection to the core with the credentials in the collector folder.
type collector struct {
	authority *aggregator.Authority
	results   *streams.Client
	signer    config.SignerKey
}

func (c collector) manifest(ctx context.Context) (*config.Manifest, error) {
	return c.results.Manifest(ctx, c.signer)
}

func (p *project) asCollector(use func(collector) error) error {
	home, err := p.home()
	if err != nil {
		return err
	}
	signer, err := home.SignerKey(system.CollectorSignerKey)
	if err != nil {
		return err
	}
	authority, conn, err := home.Authority()
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(collector{authority, streams.NewClient(conn), signer})
}

// fetchManifest asks the edge, with the credentials in the device folder, and checks the signature.
func fetchManifest(ctx context.Context, home system.Home) (signed []byte, _ *config.Manifest, _ error) {
	signer, err := home.SignerKey(system.DeviceSignerKey)
	if err != nil {
		return nil, nil, err
	}
	options, err := home.Device()
	if err != nil {
		return nil, nil, err
	}
	return manifestFrom(ctx, options, signer)
}

func manifestFrom(ctx context.Context, options transport.Options, signer config.SignerKey) (signed []byte, _ *config.Manifest, _ error) {
	edge, err := transport.Dial(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	defer edge.Close()
	signed, err = edge.Manifest(ctx)
	if err != nil {
		return nil, nil, err
	}
	manifest, err := config.OpenManifest(signed, signer)
	return signed, manifest, err
}

// manifest reads the current manifest, with the credentials of whichever party has a folder here.
func (p *project) manifest(ctx context.Context) (*config.Manifest, error) {
	home, err := p.home()
	if err != nil {
		return nil, err
	}
	exists := func(file system.File) bool {
		_, err := os.Stat(home.Path(file))
		return err == nil
	}
	var manifest *config.Manifest
	switch {
	case exists(system.CollectorSigner):
		err = p.asCollector(func(c collector) (err error) {
			manifest, err = c.manifest(ctx)
			return err
		})
	case exists(system.DeviceToken) && !exists(system.AnalystToken):
		_, manifest, err = fetchManifest(ctx, home)
	default:
		var client *streams.Client
		client, manifest, err = p.analyst(ctx)
		if err == nil {
			client.Close()
		}
	}
	return manifest, err
}

func newestVersion(manifest *config.Manifest, metric string) (*config.Version, error) {
	if offered := manifest.Offered(metric); len(offered) > 0 {
		return offered[0].Version, nil
	}
	for _, listed := range slices.Backward(manifest.Versions) {
		if listed.Name == metric {
			return listed.Version, nil
		}
	}
	return nil, bus.UnknownMetric(manifest, metric)
}
