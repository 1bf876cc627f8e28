// Command conformance is the collector for a scenario runner in another language. It signs manifests
// and opens reports, with one line of JSON for each request and answer. A request's field "do" is one of these:
//
//   - "start" takes "time" in Unix seconds, "metrics" and "usage_metrics". It gives "signer" and a new "manifest".
//   - "publish", "renew" and "retire" take "time", and the step's "metrics" or "version". They give the same
//     fields, with the next manifest.
//   - "open" takes "report". It gives its "version", its window's "start" in Unix seconds, and the "cells" that it adds to.
//
// Bytes are hexadecimal. The answer to a request that fails has "error".
package main

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/usage"
)

// request is decoded as YAML, of which JSON is a subset, so that a metric has the field names of hushgram.yaml.
type request struct {
	Do           string
	Time         int64
	Metrics      []config.Metric
	UsageMetrics bool `yaml:"usage_metrics"`
	Version      int
	Report       string
}

type answer map[string]any

type collector struct {
	signer   *keystore.Signer
	key      *keystore.PrivateKey
	manifest *config.Manifest
	// versions are in the order of their first publication.
	versions []config.Fingerprint
}

func main() {
	signer, signerErr := keystore.GenerateSigner()
	key, keyErr := keystore.GenerateKey(1, config.X25519)
	if err := errors.Join(signerErr, keyErr); err != nil {
		log.Fatal(err)
	}
	c := &collector{signer: signer, key: key}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, config.MaxManifestBytes)
	for lines.Scan() {
		result, err := c.handle(lines.Bytes())
		if err != nil {
			result = answer{"error": err.Error()}
		}
		if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
			log.Fatal(err)
		}
	}
	if err := lines.Err(); err != nil {
		log.Fatal(err)
	}
}

func (c *collector) handle(line []byte) (answer, error) {
	var r request
	if err := yaml.Unmarshal(line, &r); err != nil {
		return nil, err
	}
	if r.Do == "start" {
		c.versions = nil
	} else if c.manifest == nil {
		return nil, errors.New("there is no manifest yet; send start first")
	}
	if r.UsageMetrics {
		r.Metrics = append(r.Metrics, usage.Metrics()...)
	}
	versions, err := c.compile(r.Metrics)
	if err != nil {
		return nil, err
	}
	switch now := time.Unix(r.Time, 0).UTC(); {
	case r.Do == "open":
		return c.open(r.Report)
	case r.Do == "start":
		c.manifest = config.NewManifest(now, versions, c.key.Public())
	case r.Do == "publish":
		c.manifest, _ = c.manifest.WithVersions(now, versions)
	case r.Do == "renew":
		c.manifest = c.manifest.Renew(now)
	case r.Do == "retire" && r.Version >= 0 && r.Version < len(c.versions):
		c.manifest, err = c.manifest.Retire(now, c.versions[r.Version])
	default:
		err = fmt.Errorf("cannot do %q; use start, publish, renew, open, or retire with a published version", r.Do)
	}
	if err != nil {
		return nil, err
	}
	signed, err := c.signer.Sign(c.manifest)
	return answer{"signer": c.signer.Public().String(), "manifest": hex.EncodeToString(signed)}, err
}

func (c *collector) compile(metrics []config.Metric) (versions []*config.Version, _ error) {
	for _, metric := range metrics {
		version, err := config.Compile(metric)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(c.versions, version.Fingerprint) {
			c.versions = append(c.versions, version.Fingerprint)
		}
		versions = append(versions, version)
	}
	return versions, nil
}

func (c *collector) open(text string) (answer, error) {
	sealed, err := hex.DecodeString(text)
	if err != nil {
		return nil, err
	}
	route, err := report.ParseRoute(sealed)
	if err != nil {
		return nil, err
	}
	shape, err := report.Admit(c.manifest, route)
	if err != nil {
		return nil, err
	}
	payload, err := shape.Open(c.key, sealed)
	if err != nil {
		return nil, err
	}
	cells, err := shape.Metric.Increments(nil, payload)
	return answer{"version": slices.Index(c.versions, shape.Version), "start": shape.Metric.Start(shape.Window).Unix(), "cells": cells}, err
}
