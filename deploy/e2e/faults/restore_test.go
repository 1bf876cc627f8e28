package faults

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

// The relay is never restarted, and Redis, under the shipped user's rights, is left as it is.
func TestABackupRefillsAClusterThatLostEveryDisk(t *testing.T) {
	tr := newTrial(t, 2000, rig.Options{Relays: 1, Aggregators: 1, Clustered: true, TLS: true})
	testbed.Check(t, tr.send(tr.share(0, 2), 0))
	tr.awaitLive(1000)
	// Reports that it forwarded after the back-up would be lost.
	tr.Relays[0].Pause()
	file := filepath.Join(t.TempDir(), "backup.tar.gz")
	testbed.Check(t, tr.Home.WriteBackup(tr.ctx, file, zerolog.Nop()))
	tr.Aggregators[0].Kill()
	for _, server := range tr.Core.Servers {
		server.Kill()
		testbed.Check(t, os.RemoveAll(filepath.Join(server.Dir, "jetstream")))
	}
	tr.Relays[0].Resume()
	testbed.Check(t, tr.send(tr.share(1, 2), 0))
	for _, server := range tr.Core.Servers {
		testbed.Check(t, server.Restart())
	}
	for _, server := range tr.Core.Servers {
		testbed.Check(t, server.Ready(tr.ctx))
	}

	backup, err := system.OpenBackup(tr.ctx, file)
	testbed.Check(t, err)
	defer backup.Close()
	home := tr.Home
	home.Settings.Replicas = 3
	_, err = backup.RestoreCore(tr.ctx, home, zerolog.Nop())
	testbed.Check(t, err)
	tr.restart(tr.Aggregators[0])
	tr.until("the collector is connected again", func() error {
		_, err := tr.Collector.Stream(bus.BatchesStream).State(tr.ctx, "")
		return err
	})
	tally, err := tr.Finish(tr.ctx, tr.version, tr.window)
	testbed.Check(t, err)
	if !tally.Incomplete {
		t.Error("a window that was open during the restore is called whole")
	}
	// Nothing was forwarded after the back-up, so the counters are still exact.
	tally.Incomplete = false
	tr.requireExact(tally)
}
