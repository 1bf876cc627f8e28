package dashboard_test

import (
	"strings"
	"testing"
)

func TestAnIncompleteResultSaysSo(t *testing.T) {
	r := newRig(t, "a")
	h := result("a", 1, 100, "x")
	h.Final, h.Incomplete = true, true
	r.publish(h)
	for path, want := range map[string]string{
		"/metrics":                 `hushgram_result_incomplete{metric="a",window="latest"} 1`,
		a + "histogram":            `"incomplete":true`,
		a + "histogram?format=csv": ",incomplete,",
		a + "trend?value=x":        `"incomplete":true`,
	} {
		if text := r.text(path); !strings.Contains(text, want) {
			t.Errorf("%s lacks %s:\n%s", path, want, text)
		}
	}
}
