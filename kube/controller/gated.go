package controller

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// gated has the pods that wait at the gate, as each was when its status last said so. After a
// node's restart the status says so only between the kubelet's back-offs, which last minutes.
type gated map[cache.ObjectName]wait

type wait struct {
	*podSummary
	began time.Time
}

// gatePatience outlasts the kubelet's next try, which a healthy pod may need.
const gatePatience = 17 * time.Second

// holds reports whether a pod has met a closed gate, and none of its containers has run since.
func (g gated) holds(name cache.ObjectName, pod *podSummary) bool {
	was, waited := g[name]
	switch {
	case pod.waitsAtGate && waited && was.UID == pod.UID:
		g[name] = wait{pod, was.began}
	case pod.waitsAtGate:
		g[name] = wait{pod, time.Now()}
	case waited && (was.UID != pod.UID || !was.lastRun.Equal(pod.lastRun) || !pod.backsOff):
		delete(g, name)
	}
	return g[name].podSummary != nil
}

// restarts tells when one of a pod's containers last started or ended, and whether the kubelet
// waits before it tries one again.
func restarts(pod *corev1.Pod) (lastRun time.Time, backsOff bool) {
	times := []time.Time{{}}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		backsOff = backsOff || status.State.Waiting != nil && status.State.Waiting.Reason == "CrashLoopBackOff"
		for _, state := range []corev1.ContainerState{status.State, status.LastTerminationState} {
			if state.Running != nil {
				times = append(times, state.Running.StartedAt.Time)
			} else if state.Terminated != nil {
				times = append(times, state.Terminated.FinishedAt.Time)
			}
		}
	}
	return slices.MaxFunc(times, time.Time.Compare), backsOff
}
