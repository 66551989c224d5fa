package agent

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"getkloak.io/kloak/maps"
)

func TestWhenASecretHasGoneFromUnderItsPod(t *testing.T) {
	type state struct {
		pod    *corev1.Pod
		bound  string
		shadow *corev1.Secret
		known  bool
	}
	for name, change := range map[string]func(*state){
		"gone":                    func(*state) {},
		"not read yet":            func(s *state) { s.known = false },
		"there":                   func(s *state) { s.shadow = &corev1.Secret{} },
		"only its shadow is gone": func(s *state) { s.bound = "shop/stripe/key" },
		"optional":                func(s *state) { s.pod.Spec.Containers[0].EnvFrom[0].SecretRef.Optional = new(true) },
		"the pod waits for it":    func(s *state) { s.pod.Status.Phase = corev1.PodPending },
		"the pod goes too":        func(s *state) { s.pod.DeletionTimestamp = new(metav1.Now()) },
	} {
		s := state{pod: podUsing("shop", "app", "stripe-kloak"), bound: "shop/stripe-2/key", known: true}
		s.pod.Status.Phase = corev1.PodRunning
		change(&s)
		info := maps.PodInfo{Bindings: []maps.Binding{{Secret: s.bound}}}
		found := withdrawn(s.pod, info, func(types.NamespacedName) (*corev1.Secret, bool) { return s.shadow, s.known })
		if (len(found) == 1) != (name == "gone") {
			t.Errorf("%s: the findings are %v", name, found)
		}
	}
}
