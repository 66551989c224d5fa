package controller

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"getkloak.io/kloak/kube/annotations"
)

func TestAPodWaitsAtTheGateThroughItsBackOffs(t *testing.T) {
	const (
		atGate   = `state: {waiting: {reason: CreateContainerConfigError, message: ` + annotations.Gate + `}}`
		backOff  = `state: {waiting: {reason: CrashLoopBackOff}}`
		rebooted = `, lastState: {terminated: {finishedAt: "2026-01-01T00:00:00Z"}}`
		crashed  = `, lastState: {terminated: {finishedAt: "2026-01-01T00:10:00Z"}}`
	)
	pods := gated{}
	for i, step := range []struct {
		status string
		waits  bool
	}{
		{backOff + rebooted, false},
		{atGate + rebooted, true},
		{backOff + rebooted, true},
		{backOff + crashed, false},
		{atGate, true},
		{`state: {waiting: {reason: ErrImagePull}}`, false},
		{atGate, true},
		{`state: {running: {}}`, false},
	} {
		var pod corev1.Pod
		check(t, yaml.UnmarshalStrict([]byte(`{status: {containerStatuses: [{`+step.status+`}]}}`), &pod))
		if got := pods.holds(cache.ObjectName{Name: "app"}, summarize(&pod)); got != step.waits {
			t.Errorf("at step %d, with %s, it waits: %v", i, step.status, got)
		}
	}
}
