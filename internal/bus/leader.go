package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// leaderLease is less than the 4 s of silence after which NATS may elect another leader.
const leaderLease = 3 * time.Second

// leads reports whether the server that described a stream leads it. NATS lets any replica
// answer while there is no leader, and a leader that was frozen answers until it learns of its
// successor. Either may lack messages that were acknowledged.
func leads(cluster jetstream.ClusterInfo) bool {
	if len(cluster.Replicas) == 0 {
		return true
	}
	following := 1
	for _, replica := range cluster.Replicas {
		// Zero stands for a replica that was never heard from.
		if replica.Active > 0 && replica.Active < leaderLease {
			following++
		}
	}
	// Only a leader that has applied its whole log says since when it leads.
	return cluster.LeaderSince != nil && 2*following > len(cluster.Replicas)+1
}

// Confirm checks that a census missed nothing, before a step that cannot be undone. The server
// may have found damage since. And a leader that has just woken can take old answers of its
// followers for fresh ones, so this has a majority agree on a purge of nothing, and then asks
// whether the leader is still the same.
func (s Stream) Confirm(ctx context.Context, census StreamState) error {
	reported, err := s.reportedLoss(ctx)
	if err != nil {
		return err
	}
	if reported.isNewTo(census.Losses) {
		return fmt.Errorf("stream %s has just lost messages", s.name)
	}
	if !census.Replicated {
		return nil
	}
	if err := s.purgeNothing(ctx); err != nil {
		return err
	}
	now, err := s.State(ctx, "")
	if err == nil && !now.leaderSince.Equal(census.leaderSince) {
		return fmt.Errorf("stream %s has changed its leader", s.name)
	}
	return err
}

// purgeNothing changes nothing, but fails if the stream can take no write. It goes through a
// cluster's log, and a server that has once failed to write to a stream answers with that error.
func (s Stream) purgeNothing(ctx context.Context) error { return s.Purge(ctx, "nothing", AnyRevision) }
