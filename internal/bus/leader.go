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
	// A leader sets LeaderSince only once it has applied its whole log.
	return cluster.LeaderSince != nil && 2*following > len(cluster.Replicas)+1
}

// Confirm checks that an earlier [Stream.State] missed no message. Call it before a step that
// cannot be undone. It fails if the server has found damage since. In a cluster, a leader that was
// frozen may not know that it was replaced, so Confirm also makes a write that needs a majority,
// and then checks that the leader is still the same.
func (s Stream) Confirm(ctx context.Context, earlier StreamState) error {
	reported, err := s.reportedLoss(ctx)
	if err != nil {
		return err
	}
	if reported.isNewTo(earlier.Losses) {
		return fmt.Errorf("stream %s has just lost messages", s.name)
	}
	if !earlier.Replicated {
		return nil
	}
	if err := s.purgeNothing(ctx); err != nil {
		return err
	}
	now, err := s.State(ctx, "")
	if err == nil && !now.leaderSince.Equal(earlier.leaderSince) {
		return fmt.Errorf("stream %s has changed its leader", s.name)
	}
	return err
}

// purgeNothing changes nothing, but fails if the stream can take no write. It goes through a
// cluster's log, and a server that has once failed to write to a stream answers with that error.
func (s Stream) purgeNothing(ctx context.Context) error { return s.Purge(ctx, "nothing", AnyRevision) }
