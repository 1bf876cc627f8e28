//go:build unix

package guides

import "testing"

func TestFirstReportFromGo(t *testing.T) {
	g := open(t, "../sdk.md")
	g.listen("HTTP")
	g.listen("CORE")
	edge := "nats://127.0.0.1:" + g.listen("EDGE")
	g.env = append(g.env, "HUSHGRAM_EDGE_URL="+edge)
	g.replace("nats://127.0.0.1:4222", edge)
	g.script = `hushgram init
sed -i.first 's/min_batch: 100/min_batch: 1/' hushgram.yaml
hushgram serve &
ready
` + g.script + "hushgram close activity; await 1 activity\n"
	g.run()
	if h := g.result(); h.Reports != 1 {
		t.Errorf("got %d reports, want 1", h.Reports)
	}
}
