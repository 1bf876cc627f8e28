package issuer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/pass"
)

const (
	fetchTimeout = 30 * time.Second
	maxKeyBytes  = 4 << 10
)

// KeySource gives the issuer's public key for a day.
type KeySource func(context.Context, pass.Day) (*pass.Key, error)

// Remote is the [KeySource] of an issuer that runs apart.
func Remote(url string, transport http.RoundTripper) (KeySource, error) {
	client := &http.Client{
		Transport: transport, Timeout: fetchTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context, day pass.Day) (*pass.Key, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(url, "/")+pass.KeysPath+day.String(), nil)
		if err != nil {
			return nil, err
		}
		response, err := client.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusNotFound {
			return nil, fmt.Errorf("%s answered 404; if that is the issuer's URL, %w", url, ErrDay)
		}
		if response.StatusCode != http.StatusOK {
			return nil, fmt.Errorf("%s answered %s; check issuer_url", url, response.Status)
		}
		encoded, err := io.ReadAll(io.LimitReader(response.Body, maxKeyBytes))
		if err != nil {
			return nil, err
		}
		return pass.ParseKey(encoded)
	}, pass.CheckURL("the issuer", url)
}

// Keys returns what the manifest's PassKeys should be now. A listed key is never replaced, since a
// second key for a day would be a second allowance. With an error, the result is still the best
// one to list: it is empty only if the manifest's keys are.
func Keys(ctx context.Context, source KeySource, manifest *config.Manifest, now time.Time) (map[uint32][]byte, error) {
	keys := map[uint32][]byte{}
	var failure error
	for _, day := range slices.Backward(neededDays(manifest, now)) {
		if listed, ok := manifest.PassKeys[uint32(day)]; ok {
			keys[uint32(day)] = listed
			continue
		}
		// An issuer that is down is asked once.
		if failure != nil && !errors.Is(failure, ErrDay) {
			continue
		}
		key, err := source(ctx, day)
		if err != nil {
			failure = fmt.Errorf("get the key for passes of %s: %w", day.Start().Format(time.DateOnly), err)
			continue
		}
		keys[uint32(day)] = key.Bytes()
	}
	if len(keys) == 0 {
		return manifest.PassKeys, failure
	}
	return keys, failure
}

// neededDays lists, in order, today and the days on which a window starts that is open or soon will be.
// A window counts as open for an hour past its deadline, because clocks differ.
func neededDays(manifest *config.Manifest, now time.Time) []pass.Day {
	days := map[pass.Day]bool{pass.DayOf(now): true}
	last := pass.DayOf(now) + daysAhead
	for _, version := range manifest.Versions {
		window := version.WindowAt(now.Add(-version.Late - time.Hour))
		for day := pass.DayOf(version.Start(window)); day <= last; day = pass.DayOf(version.Start(window)) {
			days[day] = true
			window = max(window+1, version.WindowAt((day + 1).Start()))
		}
	}
	return slices.Sorted(maps.Keys(days))
}
