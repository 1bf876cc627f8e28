package faults

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
)

// The relay is never restarted, and Redis, under the shipped user's rights, is left as it is.
func TestABackupRefillsAClusterThatLostEveryDisk(t *testing.T) {
	tr := newTrial(t, 2000, rig.Options{Relays: 1, Aggregators: 1, Clustered: true, TLS: true})
	check(t, tr.send(tr.share(0, 2), 0))
	tr.awaitLive(1000)
	// Reports that it forwarded after the back-up would be lost.
	tr.Relays[0].Pause()
	file := filepath.Join(t.TempDir(), "backup.tar.gz")
	check(t, tr.Home.WriteBackup(tr.ctx, file, zerolog.Nop()))
	tr.Aggregators[0].Kill()
	for _, server := range tr.Core.Servers {
		server.Kill()
		check(t, os.RemoveAll(filepath.Join(server.Dir, "jetstream")))
	}
	tr.Relays[0].Resume()
	check(t, tr.send(tr.share(1, 2), 0))
	for _, server := range tr.Core.Servers {
		check(t, server.Restart())
	}
	for _, server := range tr.Core.Servers {
		check(t, server.Ready(tr.ctx))
	}

	backup, err := system.OpenBackup(tr.ctx, file)
	check(t, err)
	defer backup.Close()
	home := tr.Home
	home.Settings.Replicas = 3
	_, err = backup.RestoreCore(tr.ctx, home, zerolog.Nop())
	check(t, err)
	tr.restart(tr.Aggregators[0])
	tr.until("the collector is connected again", func() error {
		_, err := tr.Collector.Stream(bus.BatchesStream).State(tr.ctx, "")
		return err
	})
	tally, err := tr.Finish(tr.ctx, tr.version, tr.window)
	check(t, err)
	if !tally.Incomplete {
		t.Error("a window that was open during the restore is called whole")
	}
	// Nothing was forwarded after the back-up, so the counters are still exact.
	tally.Incomplete = false
	tr.requireExact(tally)
}
