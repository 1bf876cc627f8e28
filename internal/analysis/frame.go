package analysis

import (
	"slices"

	"github.com/hushgram/hushgram/config"
)

// maxFrameCells bounds what the dictionaries of several versions may grow to together.
const maxFrameCells = 2 * config.MaxValues

// names is an ordered set. As an axis of a frame, its catch-all is the position after the last name.
type names struct {
	list []string
	// index is built when it is first needed, since most frames only repeat one dictionary.
	index map[string]int
}

func (n *names) positions() map[string]int {
	if n.index == nil {
		n.index = make(map[string]int, len(n.list))
		for i, name := range n.list {
			n.index[name] = i
		}
	}
	return n.index
}

// add takes any list.
func (n *names) add(list []string) {
	index := n.positions()
	for _, name := range list {
		if _, known := index[name]; !known {
			index[name] = len(n.list)
			n.list = append(n.list, name)
		}
	}
}

// addDistinct takes a list without repeats, which it may keep but never changes.
func (n *names) addDistinct(list []string) {
	if len(n.list) == 0 {
		*n = names{list: slices.Clip(list)}
	} else if !n.beginsWith(list) {
		n.add(list)
	}
}

func (n *names) beginsWith(list []string) bool {
	return len(list) <= len(n.list) && slices.Equal(n.list[:len(list)], list)
}

// sizeWith is how many names there would be after adding a list without repeats.
func (n *names) sizeWith(list []string) int {
	size := len(n.list)
	if size == 0 || n.beginsWith(list) {
		return max(size, len(list))
	}
	for _, name := range list {
		if _, known := n.positions()[name]; !known {
			size++
		}
	}
	return size
}

// frame is the layout that several versions are added in: every label and dimension value that any
// of them has, and for numbers the edges that all of them have.
type frame struct {
	labels     names
	edges      []float64
	other      bool
	dimensions names
	axes       []names // the values of each dimension
	// rolledUp has the dimensions that the frame leaves out, so that their groups share a place.
	rolledUp map[string]bool
}

// bucketed reports whether a version's labels are ranges, which combine by their edges and not by name.
func bucketed(v *config.Version) bool { return len(v.Edges) > 0 }

// newFrame joins compatible versions, in the order of the newest.
func newFrame(sources []*source) *frame {
	f := new(frame)
	for _, s := range slices.Backward(sources) {
		f.rolledUp = s.rolledUp
		f.add(s.Version)
	}
	return f
}

// join adds a version unless it shares no bucket with the frame or would make it too large.
func (f *frame) join(v *config.Version) bool {
	cells := f.labels.sizeWith(v.Labels()) + 1
	if bucketed(v) {
		cells = len(f.sharedEdges(v)) + 2
		if cells < 4 {
			return false
		}
	}
	sizes := map[string]int{}
	for i, name := range f.dimensions.list {
		sizes[name] = len(f.axes[i].list)
	}
	for _, d := range v.Dimensions {
		sizes[d.Name] = len(d.Values)
		if i, known := f.dimensions.index[d.Name]; known {
			sizes[d.Name] = f.axes[i].sizeWith(d.Values)
		}
	}
	for _, size := range sizes {
		cells = int(min(int64(cells)*int64(size+1), maxFrameCells+1))
	}
	if cells > maxFrameCells {
		return false
	}
	f.add(v)
	return true
}

func (f *frame) add(v *config.Version) {
	f.other = f.other || v.HasOther()
	if bucketed(v) {
		f.edges, f.labels = f.sharedEdges(v), names{}
		f.labels.add(config.BucketNames(f.edges))
	} else {
		f.labels.addDistinct(v.Labels())
	}
	for _, d := range v.Dimensions {
		if f.rolledUp[d.Name] {
			continue
		}
		f.dimensions.add([]string{d.Name})
		if len(f.axes) < len(f.dimensions.list) {
			f.axes = append(f.axes, names{})
		}
		f.axes[f.dimensions.index[d.Name]].add(d.Values)
	}
}

func (f *frame) sharedEdges(v *config.Version) []float64 {
	return slices.DeleteFunc(slices.Clone(v.Edges), func(edge float64) bool {
		_, shared := slices.BinarySearch(f.edges, edge)
		return f.edges != nil && !shared
	})
}

func (f *frame) width() int {
	if f.other {
		return len(f.labels.list) + 1
	}
	return len(f.labels.list)
}

func (f *frame) groups() int {
	groups := 1
	for _, axis := range f.axes {
		groups *= len(axis.list) + 1
	}
	return groups
}

func (f *frame) allGroups() []int {
	all := make([]int, f.groups())
	for group := range all {
		all[group] = group
	}
	return all
}

// valuePlaces gives the frame's position for each of a version's labels, and for its catch-all.
// Only buckets can share a place.
func (f *frame) valuePlaces(v *config.Version) []int {
	places := make([]int, v.Width())
	inOrder := f.labels.beginsWith(v.Labels())
	for i, label := range v.Labels() {
		if inOrder && !bucketed(v) {
			places[i] = i
		} else if !bucketed(v) {
			places[i] = f.labels.positions()[label]
		} else if i > 0 {
			at, shared := slices.BinarySearch(f.edges, v.Edges[i-1])
			places[i] = at
			if shared {
				places[i]++
			}
		}
	}
	if v.HasOther() {
		places[len(places)-1] = len(f.labels.list)
	}
	return places
}

// groupPlaces gives the frame's group for each of a version's groups. A dimension that the version
// lacks is in its catch-all.
func (f *frame) groupPlaces(v *config.Version) []int {
	places := []int{f.groups() - 1}
	for _, d := range v.Dimensions {
		if f.rolledUp[d.Name] {
			var next []int
			for _, place := range places {
				next = append(next, slices.Repeat([]int{place}, len(d.Values)+1)...)
			}
			places = next
			continue
		}
		i, stride := f.dimensions.index[d.Name], 1
		for _, later := range f.axes[i+1:] {
			stride *= len(later.list) + 1
		}
		var next []int
		for _, place := range places {
			for _, value := range d.Values {
				next = append(next, place-stride*(len(f.axes[i].list)-f.axes[i].index[value]))
			}
			next = append(next, place)
		}
		places = next
	}
	return places
}

// groupName gives the dimension values of one of the frame's groups.
func (f *frame) groupName(group int) map[string]string {
	name := map[string]string{}
	for i, axis := range slices.Backward(f.axes) {
		if at := group % (len(axis.list) + 1); at < len(axis.list) {
			name[f.dimensions.list[i]] = axis.list[at]
		}
		group /= len(axis.list) + 1
	}
	return name
}
