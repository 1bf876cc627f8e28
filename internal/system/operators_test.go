package system

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAPartyRunsApartOnlyWithoutTheOthersRolesAndSecrets(t *testing.T) {
	// folderOf is a project's folder from which the other parties have been removed.
	folderOf := func(others ...string) Home {
		home := Home{Dir: t.TempDir()}
		if err := Init(home.Dir, 0); err != nil {
			t.Fatal(err)
		}
		for _, party := range others {
			if err := os.RemoveAll(filepath.Join(home.Dir, party)); err != nil {
				t.Fatal(err)
			}
		}
		return home
	}
	for name, c := range map[string]struct {
		system *System
		apart  bool
	}{
		"a relay":                            {&System{Home: folderOf("collector"), roles: Roles{Relays: 1}}, true},
		"an aggregator":                      {&System{Home: folderOf("edge", "shuffler"), roles: Roles{Aggregators: 1}}, true},
		"a relay in the whole project":       {&System{Home: folderOf(), roles: Roles{Relays: 1}}, false},
		"an aggregator in the whole project": {&System{Home: folderOf(), roles: Roles{Aggregators: 1}}, false},
		"an aggregator with a shuffler key":  {&System{Home: folderOf("edge"), roles: Roles{Aggregators: 1}}, false},
		"one process":                        {&System{Home: Home{Dir: t.TempDir()}, roles: Roles{Relays: 1, Aggregators: 1}}, false},
	} {
		if apart := c.system.runsCollector() != c.system.runsShuffle(); apart != c.apart {
			t.Errorf("%s runs apart: %v", name, apart)
		}
	}
}
