package controller

import (
	"testing"
	"time"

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
	pods, name := gated{}, cache.ObjectName{Name: "app"}
	var began time.Time
	for i, step := range []struct {
		status string
		waits  bool
	}{
		{backOff + rebooted, false},
		{atGate + rebooted, true},
		{backOff + rebooted, true},
		{atGate + rebooted, true},
		{backOff + crashed, false},
		{atGate, true},
		{`state: {waiting: {reason: ErrImagePull}}`, false},
		{atGate, true},
		{`state: {running: {}}`, false},
	} {
		var pod corev1.Pod
		check(t, yaml.UnmarshalStrict([]byte(`{status: {containerStatuses: [{`+step.status+`}]}}`), &pod))
		if got := pods.holds(name, summarize(&pod)); got != step.waits {
			t.Errorf("at step %d, with %s, it waits: %v", i, step.status, got)
		}
		if !began.IsZero() && step.waits && !pods[name].began.Equal(began) {
			t.Errorf("at step %d its wait began anew", i)
		}
		began = pods[name].began
	}
}
