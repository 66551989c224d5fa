package agent

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"getkloak.io/kloak/maps"
)

func TestAContainerWaitsUnlessItsPodIsBoundAsItIsNow(t *testing.T) {
	type secrets = map[types.NamespacedName]*corev1.Secret
	taking := func(shadows ...string) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "shop"}}
		for _, name := range shadows {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}})
		}
		return pod
	}
	held := secrets{{Name: "a"}: {}, {Name: "a-kloak"}: {}, {Name: "b"}: {}, {Name: "b-kloak"}: {}, {Name: "new"}: {}}
	written := func(pod *corev1.Pod) *snapshot {
		return &snapshot{pods: []*corev1.Pod{pod}, secrets: held, networks: map[types.UID]maps.Network{"shop": {ID: 1}}}
	}
	pod := taking("a-kloak")
	for name, tt := range map[string]struct {
		written *snapshot
		pod     *corev1.Pod
		id      maps.PodID
		latest  secrets
		want    bool
	}{
		"nothing has changed":         {written(pod), taking("a-kloak"), 1, held, true},
		"the last sync failed":        {nil, pod, 1, held, false},
		"a new sandbox":               {written(pod), pod, 2, held, false},
		"another pod's Secret is new": {written(pod), taking("a-kloak", "b-kloak"), 1, held, false},
		"a new placeholder":           {written(pod), pod, 1, secrets{{Name: "a"}: held[types.NamespacedName{Name: "a"}], {Name: "a-kloak"}: {}}, false},
		"no shadow yet":               {written(taking("new-kloak")), taking("new-kloak"), 1, held, false},
	} {
		latest := func(name types.NamespacedName) (*corev1.Secret, bool) { return tt.latest[name], true }
		if got := tt.written.binds(tt.pod, tt.id, latest); got != tt.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
