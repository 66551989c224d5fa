package uninstall

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
)

func TestOnlyCleanNodesEndTheWait(t *testing.T) {
	labels := map[string]string{"app": "agent"}
	pod := func(node, command string, ready corev1.ConditionStatus) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: node, Labels: labels},
			Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Args: []string{command}}}},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}
	}
	daemonSet := func(observed int64, ready int32) *appsv1.DaemonSet {
		return &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "agent", Generation: 2},
			Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
			Status:     appsv1.DaemonSetStatus{ObservedGeneration: observed, DesiredNumberScheduled: 2, UpdatedNumberScheduled: ready, NumberReady: ready},
		}
	}
	clean := pod("a", CleanCommand, corev1.ConditionTrue)

	for name, tt := range map[string]struct {
		objects []runtime.Object
		want    string
	}{
		"done":              {[]runtime.Object{daemonSet(2, 2), clean, pod("b", CleanCommand, corev1.ConditionTrue)}, ""},
		"an agent runs":     {[]runtime.Object{daemonSet(2, 2), clean, pod("b", "agent", corev1.ConditionTrue)}, "not clean: b."},
		"a cleaner fails":   {[]runtime.Object{daemonSet(2, 1), clean, pod("b", CleanCommand, corev1.ConditionFalse)}, "not clean: b."},
		"a node has no pod": {[]runtime.Object{daemonSet(2, 1), clean}, "has not run on every node"},
		"the status is old": {[]runtime.Object{daemonSet(1, 2)}, "has not run on every node"},
		"not installed":     {nil, "check --namespace"},
	} {
		// The fake client ignores the context, so there is exactly one look.
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		err := CleanNodes(ctx, fake.NewSimpleClientset(tt.objects...), "system", "agent", slog.New(slog.DiscardHandler))
		if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %v, want %q", name, err, tt.want)
		}
	}
}
