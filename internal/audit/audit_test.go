package audit

import (
	"reflect"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestAManifestGivesTheSameAuditAsItsProject(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	versions := []*config.Version{
		testbed.Must(config.Compile(config.Metric{Name: "a", Type: config.TypeString, Epsilon: 2, Review: config.Review{Owner: "search team"}})),
		testbed.Must(config.Compile(config.Metric{Name: "b", Mechanism: config.MechanismCrowd, Epsilon: 1, Delta: 1e-6, Window: 7 * 24 * time.Hour})),
	}
	want := New(versions, Deployment{}, now)
	if got := OfManifest(config.NewManifest(now, versions, config.PublicKey{}), Deployment{}, now); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	// Changing a crowd's value costs twice its ε, and 53 weeks can start in a year.
	if got := want.Metrics[1].Epsilons; got != (Epsilons{2, 2, 106, 106}) {
		t.Errorf("the crowd has %+v", got)
	}
	if faults := want.Check(Limits{MaxDailyEpsilon: 3.9, MaxYearEpsilon: 100, Require: []string{"owner", "budget"}}); len(faults) != 4 {
		t.Errorf("got %q, want two totals, a missing owner and an unknown field", faults)
	}
}
