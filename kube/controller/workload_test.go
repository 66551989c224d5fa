package controller

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestAPodsWorkloadIsWhatItsOwnerWouldEdit(t *testing.T) {
	for owner, want := range map[string]workload{
		"kind: ReplicaSet, name: my-shop-5d4f, controller: true":  {"Deployment", "my-shop"},
		"kind: ReplicaSet, name: my-shop, controller: true":       {"ReplicaSet", "my-shop"},
		"kind: Job, name: nightly-29453760, controller: true":     {"CronJob", "nightly"},
		"kind: Job, name: migration-42, controller: true":         {"Job", "migration-42"},
		"kind: StatefulSet, name: db-5d4f, controller: true":      {"StatefulSet", "db-5d4f"},
		"kind: ReplicaSet, name: my-shop-5d4f, controller: false": {"Pod", "app"},
	} {
		var pod corev1.Pod
		check(t, yaml.UnmarshalStrict([]byte(`{metadata: {name: app, creationTimestamp: "2026-01-01T00:00:01Z",
			labels: {pod-template-hash: 5d4f}, ownerReferences: [{`+owner+`}]}}`), &pod))
		if got := workloadOf(&pod); got != want {
			t.Errorf("%s: got %v, want %v", owner, got, want)
		}
	}
}
