package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
)

// fault breaks something for a while, and mends it.
type fault struct {
	name   string
	inject func(injector) error
}

// lanes hold faults that may happen together. Those of one lane happen one at a time, so a cluster
// never loses two servers at once.
var lanes = [][]fault{
	{
		{"kill a relay", func(b injector) error { return b.kill(b.pick(b.Relays), forwarding) }},
		{"kill an intake between write and answer", injector.killIntake},
		{"kill an aggregator", injector.killAggregator},
		{"pause a relay", func(b injector) error { return b.pause(b.pick(b.Relays), forwarding) }},
		{"pause an aggregator", func(b injector) error { return b.pause(b.pick(b.Aggregators), merging) }},
	},
	{
		{"kill the leader of reports", func(b injector) error { return b.killLeader(b.Edge, bus.ReportsStream) }},
		{"kill the leader of batches", func(b injector) error { return b.killLeader(b.Core, bus.BatchesStream) }},
		{"kill the leader of a document store", injector.killStoreLeader},
		{"cut replies", injector.cutReplies},
		{"fill the disk of a NATS server", injector.fillDisk},
		{"damage a stream's file", injector.damageStream},
	},
	{
		{"fail Redis over", injector.failRedisOver},
		{"delete keys from Redis", injector.deleteRedisKeys},
		{"make Redis evict", injector.makeRedisEvict},
		{"fill Redis", injector.fillRedis},
		{"wipe Redis", func(b injector) error {
			return rig.Until(b.ctx, "Redis is wiped", func() error { return b.Redis.Wipe(b.ctx) })
		}},
		{"cut replies", injector.cutReplies},
	},
}

// injector applies one fault, with its own source of randomness.
type injector struct {
	*trial
	random *rand.Rand
	// mayDamage allows the faults that destroy what NATS has acknowledged.
	mayDamage bool
}

func (b injector) wait(atMost time.Duration) {
	bus.Sleep(b.ctx, time.Duration(b.random.Int64N(int64(atMost))))
}

func (b injector) pick(processes []*rig.Process) *rig.Process {
	return processes[b.random.IntN(len(processes))]
}

// awaitActivity waits briefly for an activity, so that the fault tends to hit work in progress.
func (b injector) awaitActivity(activity string) {
	if watch, err := b.Collector.NATS.SubscribeSync(activity); err == nil {
		// The fault is injected whether or not anything was seen.
		_, _ = watch.NextMsg(time.Second)
		_ = watch.Unsubscribe()
	}
}

func (b injector) kill(process *rig.Process, activity string) error {
	b.awaitActivity(activity)
	if !process.Running() {
		return fmt.Errorf("%s had ended by itself", process.Name)
	}
	process.Kill()
	b.wait(2 * time.Second)
	return process.Restart()
}

// killIntake kills every relay as soon as one has sent the stream a bundle. An intake reads the edge's
// state after the write and before it answers, so the kill nearly always comes between the two.
func (b injector) killIntake() error {
	edge, err := b.Home.Connect(bus.Endpoint{URL: b.Edge.URL(), User: bus.RelayUser, WaitForServer: true, Log: zerolog.Nop()}, system.EdgeRelayToken)
	if err != nil {
		return err
	}
	defer edge.Close()
	if writes, err := edge.NATS.SubscribeSync("intake.>"); err == nil {
		// The fault is injected whether or not anything was seen.
		_, _ = writes.NextMsg(2 * time.Second)
	}
	for _, relay := range b.Relays {
		relay.Pause()
	}
	var failures []error
	for _, relay := range b.Relays {
		failures = append(failures, relay.Restart())
	}
	return errors.Join(failures...)
}

// killAggregator starts the worker again for as long as it refuses a Redis that is set to evict.
func (b injector) killAggregator() error {
	aggregator := b.pick(b.Aggregators)
	if err := b.kill(aggregator, merging); err != nil {
		return err
	}
	for {
		err := aggregator.Ready(b.ctx)
		if err == nil || b.ctx.Err() != nil || !strings.Contains(aggregator.Log(1), "this Redis evicts keys") {
			return err
		}
		b.wait(time.Second)
		if err := aggregator.Restart(); err != nil {
			return err
		}
	}
}

// pause can outlast a relay's claim, so that the worker wakes to find its work taken over.
func (b injector) pause(process *rig.Process, activity string) error {
	b.awaitActivity(activity)
	process.Pause()
	b.wait(8 * time.Second)
	process.Resume()
	return nil
}

func (b injector) killLeader(side *rig.NATS, stream string) error {
	leader, err := awaitLeader(b.trial, side, stream)
	if err == nil {
		err = b.kill(leader, forwarding)
	}
	if err != nil {
		return err
	}
	return leader.Ready(b.ctx)
}

func (b injector) killStoreLeader() error {
	stores := []string{bus.ClaimsStream, bus.ControlStream, bus.StatusStream, bus.ResultsStream}
	store := stores[b.random.IntN(len(stores))]
	if store == bus.ClaimsStream {
		return b.killLeader(b.Edge, store)
	}
	return b.killLeader(b.Core, store)
}

func (b injector) cutReplies() error {
	proxies := b.Proxies()
	for range 2 * len(proxies) {
		proxies[b.random.IntN(len(proxies))].CutReplies(1 + b.random.IntN(2))
		b.wait(200 * time.Millisecond)
	}
	return nil
}

func (b injector) failRedisOver() error {
	fallen, err := failOver(b.ctx, b.Redis)
	if err == nil {
		err = fallen.Restart()
	}
	if err != nil {
		return err
	}
	return fallen.Ready(b.ctx)
}

// onRedis repeats an action on the primary until it succeeds.
func (b injector) onRedis(what string, act func(*redis.Client) error) error {
	return rig.Until(b.ctx, what, func() error {
		primary, err := b.Redis.Primary(b.ctx)
		if err != nil {
			return err
		}
		return act(primary.Admin)
	})
}

func (b injector) fillRedis() error {
	err := b.onRedis("Redis is full", func(server *redis.Client) error {
		err := server.SetRange(b.ctx, "ballast", int64(redisMemory(b.load)), "x").Err()
		if redis.HasErrorPrefix(err, "OOM") {
			return nil
		}
		return errors.Join(errors.New("it still takes writes"), err)
	})
	b.wait(4 * time.Second)
	return errors.Join(err, b.onRedis("Redis has room", func(server *redis.Client) error { return server.Del(b.ctx, "ballast").Err() }))
}

// deleteRedisKeys takes a random third of the keys, several times.
func (b injector) deleteRedisKeys() error {
	for range 5 {
		err := b.onRedis("keys are deleted", func(server *redis.Client) error {
			keys, err := server.Keys(b.ctx, "hushgram:*").Result()
			keys = slices.DeleteFunc(keys, func(string) bool { return b.random.IntN(3) > 0 })
			if err != nil || len(keys) == 0 {
				return err
			}
			return server.Del(b.ctx, keys...).Err()
		})
		if err != nil {
			return err
		}
		b.wait(time.Second)
	}
	return nil
}

// makeRedisEvict sets a policy that evicts, and a limit that leaves about half of the data.
func (b injector) makeRedisEvict() error {
	var evicting *redis.Client
	limit := func(policy string, bytes int) error {
		return evicting.Do(b.ctx, "config", "set", "maxmemory-policy", policy, "maxmemory", bytes).Err()
	}
	err := b.onRedis("Redis evicts", func(server *redis.Client) error {
		evicting = server
		used, err := strconv.Atoi(server.InfoMap(b.ctx, "memory").Item("Memory", "used_memory"))
		if err != nil {
			return err
		}
		return limit("allkeys-lru", max(used-10*len(b.reports), 1))
	})
	if err != nil {
		return err
	}
	b.wait(4 * time.Second)
	return rig.Until(b.ctx, "Redis has room", func() error { return limit("noeviction", redisMemory(b.load)) })
}

// pickStream chooses a stream that holds reports, and the side that it is on.
func (b injector) pickStream() (*rig.NATS, string) {
	if b.random.IntN(2) == 0 {
		return b.Edge, bus.ReportsStream
	}
	return b.Core, bus.BatchesStream
}

// fillDisk restarts the server afterwards, since NATS does not write again by itself.
func (b injector) fillDisk() error {
	side, stream := b.pickStream()
	leader, err := awaitLeader(b.trial, side, stream)
	if err != nil {
		return err
	}
	free, err := leader.FillDisk()
	if err != nil {
		return err
	}
	b.wait(3 * time.Second)
	if err := errors.Join(free(), leader.Restart()); err != nil {
		return err
	}
	return leader.Ready(b.ctx)
}

func (b injector) damageStream() error {
	if !b.mayDamage {
		return nil
	}
	side, stream := b.pickStream()
	server := b.pick(side.Servers)
	server.Kill()
	if _, err := changeByte(server, stream, b.random.Float64()); err != nil {
		return err
	}
	if err := server.Restart(); err != nil {
		return err
	}
	return server.Ready(b.ctx)
}
