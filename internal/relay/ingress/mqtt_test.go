package ingress_test

import (
	"slices"
	"testing"
	"time"

	"github.com/hushgram/hushgram/internal/relay/intake"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestALateCopyIsMissedUnlessItCameAtTheDeadlineWhileIntakesRan(t *testing.T) {
	r := newRig(t, intake.Options{}, 0)
	route := testbed.Must(report.ParseRoute(r.sealed))
	deadline := r.manifest.Versions[0].Deadline(route.Window)
	for _, test := range []struct {
		acknowledged, readingSince time.Duration
		missed                     bool
	}{
		{-time.Minute, -time.Hour, true},
		{-time.Second, -time.Hour, false},
		{-time.Second, time.Second, true},
		{time.Second, time.Minute, false},
	} {
		_, missed := r.intake.MissedWindow(route.Subject(), r.sealed, deadline.Add(test.acknowledged), deadline.Add(test.readingSince))
		if missed != test.missed {
			t.Errorf("missed is %v for %+v", missed, test)
		}
	}
}

// A relay keeps a window open for every MQTT report that waits on one of its subjects.
func TestAnUnlistedReportOnAListedSubjectDoesNotWaitForAManifest(t *testing.T) {
	r := newRig(t, intake.Options{}, 0)
	unlisted, answers := slices.Clone(r.sealed), make(chan intake.Outcome, 1)
	unlisted[5]++
	r.intake.Submit(intake.Submission{Reports: [][]byte{unlisted}, Subject: testbed.Must(report.ParseRoute(r.sealed)).Subject()},
		func(outcome intake.Outcome) { answers <- outcome })
	if outcome := <-answers; !outcome.Settled() || outcome.Refusal == nil || outcome.Refusal.Reason != report.Misrouted {
		t.Errorf("the refusal is %+v", outcome.Refusal)
	}
}
