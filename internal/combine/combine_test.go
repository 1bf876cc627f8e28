package combine_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hushgram/hushgram/internal/combine"
)

func TestRequestsThatWaitShareAGroupAndItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var groups [][]int
		outcomes := make(chan error)
		queue := combine.Queue[int]{Send: func(ctx context.Context, requests []int) error {
			groups = append(groups, requests)
			return errors.Join(<-outcomes, ctx.Err())
		}}
		impatient, giveUp := context.WithCancel(t.Context())
		got := make([]error, 4)
		for i, ctx := range []context.Context{t.Context(), impatient, t.Context(), t.Context()} {
			go func() { got[i] = queue.Do(ctx, i) }()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		failure := errors.New("refused")
		outcomes <- nil
		outcomes <- failure
		synctest.Wait()

		if !slices.EqualFunc(groups, [][]int{{0}, {1, 2, 3}}, slices.Equal) {
			t.Errorf("the groups were %v", groups)
		}
		if got[0] != nil || !errors.Is(got[1], context.Canceled) {
			t.Errorf("the first two callers got %v", got[:2])
		}
		for _, err := range got[2:] {
			if !errors.Is(err, failure) || errors.Is(err, context.Canceled) {
				t.Errorf("a caller in the second group got %v", err)
			}
		}
	})
}

func TestOnlyALaterGroupWaitsForThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := combine.Queue[int]{Send: func(context.Context, []int) error { return nil }, Pause: time.Second}
		began := time.Now()
		for i := range 3 {
			if err := queue.Do(t.Context(), i); err != nil || time.Since(began) != time.Duration(i)*time.Second {
				t.Errorf("request %d ended after %v with %v", i, time.Since(began), err)
			}
		}
		time.Sleep(time.Second)
	})
}
