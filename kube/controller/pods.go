package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"getkloak.io/kloak/kube/annotations"
)

// podSummary is all that is kept of a pod. A spec may hold credentials too, and is large.
type podSummary struct {
	metav1.ObjectMeta
	workload   workload
	references []annotations.Reference
	// privileges are the warnings that apply if the pod is bound to a Secret.
	privileges []annotations.Warning
	// started means that a container has been given its environment and files.
	started      bool
	since        time.Time // when the oldest of its running containers did
	hasJavaAgent bool
	node         string
	waitsAtGate  bool
	backsOff     bool
	lastRun      time.Time // when a container last started or ended
}

func summarize(pod *corev1.Pod) *podSummary {
	summary := &podSummary{ObjectMeta: annotations.Essentials(pod), references: annotations.References(&pod.Spec), hasJavaAgent: annotations.HasJavaAgent(&pod.Spec)}
	summary.started = pod.Status.Phase == corev1.PodRunning ||
		slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
	summary.since, summary.workload = runsSince(pod), workloadOf(pod)
	summary.lastRun, summary.backsOff = restarts(pod)
	summary.node, summary.waitsAtGate = pod.Spec.NodeName, annotations.WaitsAtGate(&pod.Status)
	if len(annotations.BoundSecrets(&pod.Spec)) == 0 {
		return summary
	}
	for _, container := range annotations.Containers(&pod.Spec) {
		if warning, found := container.Warning(); found {
			summary.privileges = append(summary.privileges, warning)
		} else if _, hasNetRaw, _ := container.WithoutNetRaw(); hasNetRaw {
			summary.privileges = append(summary.privileges, annotations.Warning{Reason: "Privileged", Message: fmt.Sprintf(
				"container %s has NET_RAW, so a packet capture in it could show the real values: create the pod again", container.Name)})
		}
	}
	return summary
}

func runsSince(pod *corev1.Pod) time.Time {
	var starts []time.Time
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if running := status.State.Running; running != nil && !running.StartedAt.IsZero() {
			starts = append(starts, running.StartedAt.Time)
		}
	}
	if len(starts) == 0 {
		return pod.CreationTimestamp.Time
	}
	return slices.MinFunc(starts, time.Time.Compare)
}

// takes reports whether the pod takes any of the keys from a Secret.
func (p *podSummary) takes(secret string, keys []string) bool {
	return slices.ContainsFunc(p.references, func(r annotations.Reference) bool { return r.Name == secret && r.Takes(keys) })
}

// checkPod catches what no webhook can, such as a Secret that is enabled under a running pod.
func (t *term) checkPod(_ context.Context, name cache.ObjectName) error {
	pod, found := t.pods.get(name).(*podSummary)
	if !found || pod.DeletionTimestamp != nil {
		t.podNotices.forget(name)
		delete(t.gated, name)
		return nil
	}
	enabled := annotations.PodEnabled(pod, t.NamespaceEnabled(name.Namespace))
	state, warnings := pod.judge(enabled, func(secret string) metav1.Object { return t.Secret(name.Namespace, secret) })
	if t.gated.holds(name, pod) {
		state = stateWaiting
		if left := gatePatience - time.Since(t.gated[name].began); left > 0 {
			t.podQueue.AddAfter(name, left)
		} else {
			warnings = append(warnings, annotations.Warning{Reason: "WaitingForAgent", Message: fmt.Sprintf(
				"this pod's containers start once Kloak's agent on node %s serves it, so that they send no placeholder: "+
					"if no other event here says why it does not, check that the agent runs on that node", pod.node)})
		}
	}
	t.podNotices.set(name, subject("Pod", pod), state, warnings...)
	return nil
}

// judge gives a pod's state, which is empty if it has nothing to do with Kloak, and its warnings.
func (p *podSummary) judge(enabled bool, lookUp func(secret string) metav1.Object) (state string, warnings []annotations.Warning) {
	warn := func(reason, format string, args ...any) {
		if warning := (annotations.Warning{Reason: reason, Message: fmt.Sprintf(format, args...)}); !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	const optIn = `give its manifest or template the annotation ` + annotations.Enabled + `: "true"`
	isProtected := func(secret string) bool {
		return annotations.IsProtected(lookUp(secret), lookUp(annotations.ShadowName(secret)))
	}
	var exposed, unserved, bound bool

	for _, reference := range p.references {
		used := lookUp(reference.Name)
		if isProtected(reference.Name) {
			exposed = exposed || !annotations.OptsOut(p)
			if enabled {
				warn("HoldsRealValue", "this pod gets the real values of Secret %s, since it was created before both were enabled: create it again", reference.Name)
			} else if !annotations.OptsOut(p) {
				warn("HoldsRealValue", "this pod gets the real values of the protected Secret %s, and one like it will be refused: %s, "+
					`or "false" if it needs them`, reference.Name, optIn)
			}
			continue
		}

		name, isShadow := annotations.SecretName(reference.Name)
		if !isShadow || used != nil && !annotations.IsShadowOf(used, name) {
			continue
		}
		switch {
		case lookUp(name) == nil:
			// The kubelet says what is missing.
		case !isProtected(name):
			unserved = true
			warn("SecretNotEnabled", "this pod takes the shadow of Secret %s, which is not enabled and has none: enable the Secret, or create the pod again", name)
		case !enabled:
			unserved = true
			warn("PodNotEnabled", "this pod gets the placeholders of Secret %s, and they are not swapped since it has not opted in: %s", name, optIn)
		default:
			bound = true
		}
	}

	if bound {
		warnings = append(warnings, p.privileges...)
	}
	if p.Annotations[annotations.Removed] != "" {
		warnings = append(warnings, annotations.NetRawRemoved)
	}
	switch {
	case exposed:
		state = stateExposed
	case unserved:
		state = stateUnserved
	case bound:
		state = stateProtected
	}
	return state, warnings
}
