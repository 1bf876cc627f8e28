package manifests

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/testbed"
)

func run(t *testing.T, words ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	command.Dir = rig.Shipped()
	command.Env = append(os.Environ(), "PROJECT=/srv/project", "OWNER=1000:1000", "CORE_URL=tls://core.example.com:4223")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", words, err, output)
	}
}

func TestTheUsualToolsAcceptTheSamples(t *testing.T) {
	for _, line := range []string{
		"docker-compose --file compose/edge.yaml config --quiet",
		"docker-compose --file compose/collector.yaml config --quiet",
		"promtool check rules kubernetes/alerts.yaml",
		"promtool test rules e2e/manifests/testdata/alerts.yaml",
	} {
		words := strings.Fields(line)
		t.Run(words[0], func(t *testing.T) {
			testbed.Optional(t, words[0])
			run(t, words...)
		})
	}
}
