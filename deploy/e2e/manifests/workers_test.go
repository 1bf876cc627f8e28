package manifests

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/testbed"
)

// worker is what a sample gives the hushgram program in its container.
type worker struct {
	args []string
	env  map[string]string
}

// kubernetesWorker reads a party's worker once its patches and settings are applied.
func kubernetesWorker(t *testing.T, party string) worker {
	var container corev1.Container
	configMaps := map[string]map[string]string{}
	for _, object := range render(t, party) {
		switch object := object.(type) {
		case *corev1.ConfigMap:
			configMaps[object.Name] = object.Data
		case *appsv1.Deployment:
			container = object.Spec.Template.Spec.Containers[0]
		}
	}
	env := map[string]string{}
	for _, source := range container.EnvFrom {
		settings, found := configMaps[source.ConfigMapRef.Name]
		if !found {
			t.Fatalf("the %s has no ConfigMap %s", party, source.ConfigMapRef.Name)
		}
		maps.Copy(env, settings)
	}
	for _, variable := range container.Env {
		env[variable.Name] = variable.Value
	}
	return worker{container.Args, env}
}

// composeWorker reads a service that extends the worker of common.yaml.
func composeWorker(t *testing.T, party, service string) worker {
	type file struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
		}
	}
	var common, own file
	testbed.Check(t, yaml.Unmarshal([]byte(read(t, "compose/common.yaml")), &common))
	testbed.Check(t, yaml.Unmarshal([]byte(read(t, "compose/"+party+".yaml")), &own))
	env := common.Services["worker"].Environment
	maps.Copy(env, own.Services[service].Environment)
	return worker{own.Services[service].Command, env}
}

// check asks the real program whether it takes the worker's arguments and variables.
func (w worker) check(ctx context.Context, program string) error {
	// The program reads all of them before it misses this file, and so starts nothing.
	const missing = "missing.yaml"
	command := exec.CommandContext(ctx, program, slices.Concat(w.args, []string{"--config", missing})...)
	for name, value := range w.env {
		command.Env = append(command.Env, name+"="+value)
	}
	if output, _ := command.CombinedOutput(); !strings.Contains(string(output), missing) {
		return fmt.Errorf("%v: %s", w.args, output)
	}

	// A command ignores the variable of any flag that its help leaves out.
	help, err := exec.CommandContext(ctx, program, w.args[0], "--help").Output()
	if err != nil {
		return err
	}
	for name := range w.env {
		setting, ours := strings.CutPrefix(name, "HUSHGRAM_")
		flag := strings.ToLower(strings.ReplaceAll(setting, "_", "-"))
		if ours && !regexp.MustCompile(`(?m)^ +(-\w, )?--`+flag+` `).Match(help) {
			return fmt.Errorf("%s does not read %s", w.args[0], name)
		}
	}
	return nil
}

func hushgram(t *testing.T) string {
	dir, err := rig.ProgramDir()
	testbed.Check(t, err)
	return filepath.Join(dir, "hushgram")
}

func TestTheProgramAcceptsEachSampleWorker(t *testing.T) {
	for party, role := range map[string]string{"edge": "relay", "collector": "aggregator"} {
		for platform, sample := range map[string]worker{"Kubernetes": kubernetesWorker(t, party), "Compose": composeWorker(t, party, role)} {
			if len(sample.args) == 0 || sample.args[0] != role || sample.env["HUSHGRAM_CORE_URL"] == "" {
				t.Errorf("%s gives the %s %+v, want a %s that knows the core", platform, party, sample, role)
			} else if err := sample.check(t.Context(), hushgram(t)); err != nil {
				t.Errorf("%s: %v", platform, err)
			}
		}
	}
}

func TestTheCheckOfWorkersRefusesMistakes(t *testing.T) {
	for complaint, mistake := range map[string]worker{
		"unknown command":                {args: []string{"relays"}},
		"unknown flag":                   {args: []string{"relay", "--gates"}},
		"one argument too many":          {args: []string{"relay", "edge"}},
		"HUSHGRAM_REPLICAS: ":            {[]string{"relay"}, map[string]string{"HUSHGRAM_REPLICAS": "three"}},
		"does not read HUSHGRAM_REPLICA": {[]string{"relay"}, map[string]string{"HUSHGRAM_REPLICA": "3"}},
		"does not read HUSHGRAM_REDIS":   {[]string{"relay"}, map[string]string{"HUSHGRAM_REDIS": "redis://127.0.0.1"}},
	} {
		if err := mistake.check(t.Context(), hushgram(t)); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%+v gave %v, want %q", mistake, err, complaint)
		}
	}
}
