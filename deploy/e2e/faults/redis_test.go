package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestRedisClusterSpreadsShardsAndOutlivesANode(t *testing.T) {
	tr := newTrial(t, 6000, rig.Options{Relays: 1, Aggregators: 2, Redis: rig.Cluster, TLS: true, NoFsync: true})
	testbed.Check(t, tr.send(tr.share(0, 2), 0))
	tr.awaitLive(len(tr.reports) / 2)
	var used []*rig.RedisServer
	for _, server := range tr.Redis.Servers {
		keys, err := server.Admin.DBSize(tr.ctx).Result()
		testbed.Check(t, err)
		if keys > 0 {
			used = append(used, server)
		}
	}
	// Sixteen shards fall on one of three nodes once in 14 million runs.
	if len(used) < 2 {
		t.Fatalf("%d nodes hold keys", len(used))
	}
	tr.restart(used[0].Process)
	testbed.Check(t, tr.send(tr.share(1, 2), 0))
	tr.finish()
}

func TestSentinelFailoverLosesNothing(t *testing.T) {
	tr := newTrial(t, 6000, rig.Options{Relays: 1, Aggregators: 2, Redis: rig.Sentinel, TLS: true, NoFsync: true})
	testbed.Check(t, tr.send(tr.share(0, 2), 0))
	tr.awaitLive(len(tr.reports) / 2)
	_, err := failOver(tr.ctx, tr.Redis)
	testbed.Check(t, err)
	testbed.Check(t, tr.send(tr.share(1, 2), 0))
	tr.finish()
}

// failOver kills the primary, and returns it once the sentinels have promoted the replica.
func failOver(ctx context.Context, store *rig.Redis) (fallen *rig.RedisServer, err error) {
	err = rig.Until(ctx, "Redis can fail over", func() (err error) {
		err = store.CanFailOver(ctx)
		if err == nil {
			fallen, err = store.Primary(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	fallen.Kill()
	return fallen, rig.Until(ctx, "the replica is promoted", func() error {
		primary, err := store.Primary(ctx)
		if primary == fallen {
			return errors.New("the sentinels still name the old primary")
		}
		return err
	})
}

func TestAnAggregatorStartedWithoutRedisWaitsForIt(t *testing.T) {
	tr := newTrial(t, 500, rig.Options{Relays: 1, Aggregators: 1, NoFsync: true})
	aggregator := tr.Aggregators[0]
	tr.Redis.Servers[0].Kill()
	testbed.Check(t, aggregator.Restart())
	testbed.Check(t, tr.send(tr.reports, 0))
	tr.until("the aggregator has tried Redis", func() error {
		if !strings.Contains(aggregator.Log(5), "cannot reach Redis") {
			return errors.New("its log does not say so")
		}
		return nil
	})
	tr.restart(tr.Redis.Servers[0].Process)
	testbed.Check(t, aggregator.Ready(tr.ctx))
	tr.finish()
}

func TestLiveResultsRecoverAfterRedisIsWiped(t *testing.T) {
	tr := newTrial(t, 6000, rig.Options{Relays: 1, Aggregators: 2, NoFsync: true})
	testbed.Check(t, tr.send(tr.share(0, 2), 0))
	tr.awaitLive(len(tr.reports) / 2)
	testbed.Check(t, tr.Redis.Wipe(tr.ctx))
	// The second half alone could not take the histogram beyond the first.
	testbed.Check(t, tr.send(tr.share(1, 2), 0))
	tr.awaitLive(len(tr.reports))
	tr.finish()

	tr.until("the window's batches and sketches are deleted", func() error {
		keys, err := tr.Redis.Servers[0].Admin.Keys(tr.ctx, "*").Result()
		for _, key := range keys {
			if tr.Redis.Servers[0].Admin.TTL(tr.ctx, key).Val() < 0 {
				err = fmt.Errorf("%s would stay for ever", key)
			}
		}
		if batches := tr.stored(tr.Collector, bus.BatchesStream); batches > 0 {
			err = fmt.Errorf("the core holds %d batches", batches)
		}
		return err
	})
	testbed.Check(t, tr.Redis.Wipe(tr.ctx))
	tally, err := tr.AwaitFinal(tr.ctx, tr.version, tr.window)
	testbed.Check(t, err)
	tr.requireExact(tally)
}

func TestTheAggregatorsRedisUserReachesOnlyItsOwnKeys(t *testing.T) {
	tr := newTrial(t, 0, rig.Options{})
	address := tr.Redis.Servers[0].Admin.Options().Addr
	password, err := tr.Home.Secret(system.CollectorRedisPassword)
	testbed.Check(t, err)
	worker := redis.NewClient(&redis.Options{Addr: address, Username: "hushgram", Password: password})
	defer worker.Close()
	testbed.Check(t, worker.HSet(tr.ctx, "hushgram:own", "field", 1).Err())
	for _, refused := range []error{
		worker.HSet(tr.ctx, "another", "field", 1).Err(),
		worker.FlushAll(tr.ctx).Err(),
		worker.Keys(tr.ctx, "*").Err(),
		worker.ConfigSet(tr.ctx, "maxmemory-policy", "allkeys-lru").Err(),
	} {
		if !redis.HasErrorPrefix(refused, "NOPERM") {
			t.Errorf("got %v in place of a refusal", refused)
		}
	}
	stranger := redis.NewClient(&redis.Options{Addr: address})
	defer stranger.Close()
	if err := stranger.Ping(tr.ctx).Err(); !redis.HasErrorPrefix(err, "NOAUTH") {
		t.Errorf("a client with no password got %v", err)
	}
}
