package dashboard

import (
	"slices"
	"strings"

	"github.com/hushgram/hushgram/internal/packed"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

// parseGroup reads a group as a CSV names it, "os=linux;version=2", where a catch-all is empty.
func parseGroup(name string) (map[string]string, error) {
	if name == "" {
		return nil, nil
	}
	group := map[string]string{}
	for pair := range strings.SplitSeq(name, ";") {
		dimension, value, isPair := strings.Cut(pair, "=")
		if _, repeated := group[dimension]; repeated || !isPair {
			return nil, badRequestf("cannot read the group %.200q; write NAME=VALUE once for each dimension, with semicolons between", name)
		}
		group[dimension] = value
	}
	return group, nil
}

// findGroup gives the position of a group, or -1. The dimensions may come in any order.
func findGroup(h *histogram.Histogram, name string) int {
	wanted, err := parseGroup(name)
	if err != nil || len(wanted) != len(h.Dimensions) {
		return -1
	}
	for i, group := range h.Groups {
		differs := func(dimension string) bool {
			value, named := wanted[dimension]
			return !named || value != group.Dimensions[dimension]
		}
		if !slices.ContainsFunc(h.Dimensions, differs) {
			return i
		}
	}
	return -1
}

func unknownGroup(r request, name string) error {
	return notFoundf("%s has no group %.200q here; write NAME=VALUE for each dimension, with semicolons between, or choose fewer dimensions with by", r.metric, name)
}

// checkGroup is for a group that the results lack. That is no mistake if the metric declares it, since it may have had too few reports.
func (d *dashboard) checkGroup(r request, name string) error {
	group, err := parseGroup(name)
	if err != nil {
		return err
	}
	by := r.by()
	declared, err := d.declared(r, func(v *config.Version) bool {
		kept := 0
		for _, dimension := range v.Dimensions {
			if by != nil && !slices.Contains(by, dimension.Name) {
				continue
			}
			value, named := group[dimension.Name]
			if !named || value != "" && !slices.Contains(dimension.Values, value) {
				return false
			}
			kept++
		}
		return kept == len(group)
	})
	if err != nil || declared {
		return err
	}
	return unknownGroup(r, name)
}

// checkValue is for a value that the results lack. That is no mistake if the metric declares it, or finds its own values as a crowd does.
func (d *dashboard) checkValue(r request, name string) error {
	declared, err := d.declared(r, func(v *config.Version) bool {
		return v.IsCrowd() || slices.Contains(v.Labels(), name) || slices.Contains(v.Candidates, name)
	})
	if err != nil || declared {
		return err
	}
	return notFoundf("%s has no value %.200q here; search its histogram with q for the exact text", r.metric, name)
}

// valuesNamed keeps the values that have one of the names. It never returns nil.
func valuesNamed(values packed.List, names []string) []histogram.Value {
	if len(names) == 0 {
		return []histogram.Value{}
	}
	return values.Named(names...).Unpack()
}

func hasValue(values []histogram.Value, name string) bool {
	return slices.ContainsFunc(values, func(v histogram.Value) bool { return v.Value == name })
}
