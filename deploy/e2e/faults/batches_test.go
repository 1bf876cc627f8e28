package faults

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

// A server that was killed checks its files when it starts, and cuts them at the damage. One
// that stopped cleanly trusts its index, and fails later to read the batch.
func TestAChangedByteInTheBatchesIsNeverCalledWhole(t *testing.T) {
	t.Parallel()
	for name, clean := range map[string]bool{"after a kill": false, "after a clean stop": true} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t, 3000, rig.Options{Relays: 1, Aggregators: 1, NoFsync: true})
			testbed.Check(t, tr.send(tr.reports, 0))
			tr.awaitLive(len(tr.reports))
			core, aggregator := tr.Core.Servers[0], tr.Aggregators[0]
			aggregator.Kill()
			if clean {
				testbed.Check(t, core.Terminate(tr.ctx))
			}
			core.Kill()
			changed, err := changeByte(core, bus.BatchesStream, 0.1)
			if err != nil || !changed {
				t.Fatalf("no byte was changed (%v)", err)
			}
			testbed.Check(t, tr.Redis.Wipe(tr.ctx))
			tr.restart(core)
			testbed.Check(t, aggregator.Restart())

			tally, err := tr.Finish(tr.ctx, tr.version, tr.window)
			testbed.Check(t, err)
			t.Logf("%d of %d reports were counted", tally.Parts[0].Reports, tr.sum.Reports)
			tr.requireExactOrMarked(tally)
		})
	}
}

// requireExactOrMarked allows a result to lack reports if it says so, and never to have too many.
func (tr *trial) requireExactOrMarked(tally analysis.Tally) {
	tr.t.Helper()
	if !tally.Incomplete {
		tr.requireExact(tally)
		return
	}
	counted := tally.Parts[0]
	if counted.Reports > tr.sum.Reports {
		tr.t.Fatalf("%d of %d reports were counted", counted.Reports, tr.sum.Reports)
	}
	for i, counter := range counted.Counters {
		if counter > tr.sum.Counters[i] {
			tr.t.Fatalf("counter %d is %d, and only %d was sent", i, counter, tr.sum.Counters[i])
		}
	}
}

// changeByte spoils one byte of a stream's largest message file, at a share of its length.
// It reports whether the server had any.
func changeByte(server *rig.Process, stream string, position float64) (changed bool, err error) {
	files, err := filepath.Glob(filepath.Join(server.Dir, "jetstream", "*", "streams", stream, "msgs", "*.blk"))
	if err != nil {
		return false, err
	}
	var largest string
	var content []byte
	for _, file := range files {
		read, err := os.ReadFile(file)
		if err != nil {
			return false, err
		}
		if len(read) > len(content) {
			largest, content = file, read
		}
	}
	if len(content) == 0 {
		return false, nil
	}
	content[int(position*float64(len(content)))] ^= 0x10
	return true, os.WriteFile(largest, content, 0o600)
}
