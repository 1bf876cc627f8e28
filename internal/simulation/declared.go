package simulation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/fleet"
)

// withCandidates gives a string metric that names no candidates the table's commonest values.
// Its result would otherwise list nothing.
func withCandidates(metric config.Metric, counts []table.Count) config.Metric {
	if metric.Type != config.TypeString || metric.Mechanism == config.MechanismCrowd || len(metric.Candidates) > 0 {
		return metric
	}
	listed := map[string]bool{}
	for _, count := range slices.SortedStableFunc(slices.Values(counts), func(a, b table.Count) int { return cmp.Compare(b.Count, a.Count) }) {
		text := config.Cut(count.Value, cmp.Or(metric.MaxBytes, config.DefaultMaxBytes))
		if !listed[text] && len(listed) < min(privacy.MaxCandidates, config.MaxValues) {
			listed[text], metric.Candidates = true, append(metric.Candidates, text)
		}
	}
	return metric
}

// parseCells reads a table's cells as `send` reads its value. An empty cell that is no value of the
// metric's type says that nothing happened.
func parseCells(v *config.Version, counts []table.Count) ([]fleet.Group, error) {
	groups := make([]fleet.Group, len(counts))
	for i, count := range counts {
		x, err := v.Parse(count.Value)
		if err != nil && count.Value != "" {
			return nil, fmt.Errorf("the cell %.70q does not fit: %w", count.Value, err)
		}
		if err != nil && v.NeedsDefault() {
			return nil, fmt.Errorf("a cell is empty, and %s has no default to count it as; declare one, or remove those rows", v.Name)
		}
		groups[i] = fleet.Group{Value: x, Count: count.Count}
	}
	return groups, nil
}
