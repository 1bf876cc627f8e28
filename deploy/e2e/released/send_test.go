//go:build unix

package released

import "testing"

func TestReleasedSendReportsToTodaysServer(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.init(p.today, "")
	p.serve(p.today)
	for url, value := range map[string]string{"nats://" + p.edge: "walking", "http://" + p.http: "café"} {
		p.released.run(send("activity", value, "--new-device", "--edge-url", url)...)
		p.released.sendSamples("--edge-url", url)
	}
	p.today.closeWindow("activity").expect(t, 2, map[string]int{"walking": 1, "café": 1})
	p.today.expectSamples(2)
}
