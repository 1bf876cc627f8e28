package fleet

import (
	"context"
	"math/bits"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/privacy"
)

// urn assigns each device its group. Drawing without replacement gives a uniform permutation in
// memory that grows with the groups and not with the devices.
type urn struct {
	mu sync.Mutex
	// left holds the devices left in each group: as a Fenwick tree if rng is set, and plainly if not.
	left         []int64
	rng          *privacy.Rand
	drawn, total int64
	inOrder      int
}

func newUrn(groups []Group, shuffled bool) *urn {
	u := &urn{left: make([]int64, len(groups))}
	for i, group := range groups {
		u.total += group.Count
		u.left[i] += group.Count
		if parent := i | (i + 1); shuffled && parent < len(groups) {
			u.left[parent] += u.left[i]
		}
	}
	if shuffled {
		u.rng = privacy.NewRand()
	}
	return u
}

// drain draws every device, size at a time, on all cores. It calls newWorker for one core after
// another, and passes that core's groups to the function returned.
func (u *urn) drain(ctx context.Context, size int, newWorker func() chunkFunc[int]) error {
	workers, ctx := errgroup.WithContext(ctx)
	for range min(int64(runtime.GOMAXPROCS(0)), u.total/int64(size)+1) {
		work, groups := newWorker(), make([]int, size)
		workers.Go(func() error {
			for ctx.Err() == nil {
				first, drawn := u.draw(groups)
				if drawn == 0 {
					return nil
				}
				if err := work(ctx, first, groups[:drawn]); err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	return workers.Wait()
}

// draw fills chunk with the groups of the next devices. It returns the first one's number, and how many there are.
func (u *urn) draw(chunk []int) (first int64, drawn int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	first, drawn = u.drawn, int(min(int64(len(chunk)), u.total-u.drawn))
	for i := range drawn {
		if u.rng != nil {
			chunk[i] = u.take(u.rng.Int64N(u.total - u.drawn))
		} else {
			chunk[i] = u.takeNext()
		}
		u.drawn++
	}
	return first, drawn
}

func (u *urn) takeNext() int {
	for u.left[u.inOrder] == 0 {
		u.inOrder++
	}
	u.left[u.inOrder]--
	return u.inOrder
}

// take removes the device of a rank. Each node that the search does not skip includes that device.
func (u *urn) take(rank int64) (group int) {
	for step := 1 << (bits.Len(uint(len(u.left))) - 1); step > 0; step /= 2 {
		switch node := group + step - 1; {
		case node >= len(u.left):
		case u.left[node] <= rank:
			rank -= u.left[node]
			group += step
		default:
			u.left[node]--
		}
	}
	return group
}
