package manifests

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/kustomize/api/krusty"
	kustomize "sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/testbed"
)

// scaledObject has those fields of KEDA 2.20's ScaledObject and Prometheus trigger that the samples
// use. KEDA's own types would bring in client-go and controller-runtime, at versions that it pins.
type scaledObject struct {
	foreignObject
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            struct {
		ScaleTargetRef struct {
			Name string `json:"name"`
		} `json:"scaleTargetRef"`
		MinReplicaCount int32 `json:"minReplicaCount"`
		MaxReplicaCount int32 `json:"maxReplicaCount"`
		Triggers        []struct {
			Type     string `json:"type"`
			Metadata struct {
				ServerAddress string `json:"serverAddress"`
				Query         string `json:"query"`
				Threshold     string `json:"threshold"`
			} `json:"metadata"`
		} `json:"triggers"`
	} `json:"spec"`
}

// kustomization lets the serializer decode kustomize's own type.
type kustomization struct {
	foreignObject
	kustomize.Kustomization `json:",inline"`
}

func (*kustomization) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// foreignObject supplies the method of runtime.Object that decoding never calls.
type foreignObject struct{}

func (foreignObject) DeepCopyObject() runtime.Object { panic("not needed for decoding") }

// decode reads each document of a file as the API server does under strict field validation.
func decode(t *testing.T, text string) ([]runtime.Object, error) {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(appsv1.AddToScheme, corev1.AddToScheme, networkingv1.AddToScheme, policyv1.AddToScheme)
	testbed.Check(t, groups.AddToScheme(scheme))
	scheme.AddKnownTypeWithName(schema.FromAPIVersionAndKind("keda.sh/v1alpha1", "ScaledObject"), &scaledObject{})
	scheme.AddKnownTypeWithName(schema.FromAPIVersionAndKind(kustomize.KustomizationVersion, kustomize.KustomizationKind), &kustomization{})
	serializer := json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme, scheme, json.SerializerOptions{Yaml: true, Strict: true})

	var objects []runtime.Object
	documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		testbed.Check(t, err)
		object, _, err := serializer.Decode(document, nil, nil)
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", len(objects)+1, err)
		}
		objects = append(objects, object)
	}
}

// render returns the objects that `kubectl apply --kustomize` would send for one party.
func render(t *testing.T, party string) []runtime.Object {
	t.Helper()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), rig.Shipped("kubernetes", party))
	testbed.Check(t, err)
	objects, err := decode(t, string(testbed.Must(resources.AsYaml())))
	testbed.Check(t, err)
	return objects
}

// isForKubernetes holds for every YAML file of the deploy folder that no other program reads,
// so that a new sample is checked without being listed.
func isForKubernetes(name string) bool {
	folder, _, _ := strings.Cut(name, "/")
	return slices.Contains([]string{".yaml", ".yml"}, path.Ext(name)) &&
		!slices.Contains([]string{"compose", "e2e", "grafana"}, folder) &&
		!slices.Contains([]string{"kubernetes/alerts.yaml", "kubernetes/prometheus.yaml"}, name)
}

func TestKubernetesFilesDecodeStrictly(t *testing.T) {
	decoded := 0
	testbed.Check(t, fs.WalkDir(os.DirFS(rig.Shipped()), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !isForKubernetes(name) {
			return err
		}
		objects, err := decode(t, read(t, name))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
		decoded += len(objects)
		return nil
	}))
	if decoded == 0 {
		t.Error("found no Kubernetes object")
	}
}

func TestStrictDecodingRefusesMistakes(t *testing.T) {
	for _, mistake := range []struct{ file, right, wrong, complaint string }{
		{"base/worker.yaml", "kind: Deployment", "kind: Deploymnet", `no kind "Deploymnet"`},
		{"base/worker.yaml", "policy/v1", "policy/v1beta1", `no kind "PodDisruptionBudget"`},
		{"base/worker.yaml", "readinessProbe", "readynessProbe", "unknown field"},
		{"base/worker.yaml", "readOnlyRootFilesystem", "readOnlyRootFileSystem", "unknown field"},
		{"base/worker.yaml", "livenessProbe", "readinessProbe", "already set"},
		{"base/worker.yaml", `value: "3"`, "value: 3", "cannot unmarshal number"},
		{"base/nats.yaml", "replicas: 3", "replicas: three", "cannot unmarshal string"},
		{"base/nats.yaml", "memory: 4Gi", "memory: 4GB", "quantities must match"},
		{"edge/roles.yaml", "envFrom", "envFron", "unknown field"},
		{"edge/scaling.yaml", "minReplicaCount", "minReplicas", "unknown field"},
		{"edge/scaling.yaml", `"200000"`, "200000", "cannot unmarshal number"},
		{"edge/kustomization.yaml", "literals", "literal", "unknown field"},
	} {
		text := strings.Replace(read(t, "kubernetes/"+mistake.file), mistake.right, mistake.wrong, 1)
		if _, err := decode(t, text); err == nil || !strings.Contains(err.Error(), mistake.complaint) {
			t.Errorf("%s with %q gave %v, want %q", mistake.file, mistake.wrong, err, mistake.complaint)
		}
	}
}
