package annotations

import (
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestReferences(t *testing.T) {
	var spec corev1.PodSpec
	wantError(t, yaml.UnmarshalStrict([]byte(`
imagePullSecrets: [{name: pull-kloak}]
initContainers:
  - envFrom: [{configMapRef: {name: map-kloak}}, {secretRef: {name: b-kloak, optional: true}}]
containers:
  - env: [{name: A, value: x}, {name: B, valueFrom: {secretKeyRef: {name: plain, key: k}}}]
ephemeralContainers:
  - env: [{name: A, valueFrom: {secretKeyRef: {name: a-kloak, key: k}}}]
volumes:
  - secret: {secretName: b-kloak, items: [{key: a, path: p}]}
  - projected: {sources: [{configMap: {name: map}}, {secret: {name: c-kloak}}]}
  - csi: {driver: d, nodePublishSecretRef: {name: driver-kloak}}
`), &spec), "")

	want := []Reference{
		{"b-kloak", "/spec/initContainers/0/envFrom/1/secretRef/name", true, nil},
		{"plain", "/spec/containers/0/env/1/valueFrom/secretKeyRef/name", false, []string{"k"}},
		{"a-kloak", "/spec/ephemeralContainers/0/env/0/valueFrom/secretKeyRef/name", false, []string{"k"}},
		{"b-kloak", "/spec/volumes/0/secret/secretName", false, []string{"a"}},
		{"c-kloak", "/spec/volumes/1/projected/sources/1/secret/name", false, nil},
	}
	if got := References(&spec); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	if got := BoundSecrets(&spec); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("bound to %v", got)
	}
}
