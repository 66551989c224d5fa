package agent

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/diagnosis"
)

// withdrawn gives a finding for each Secret that has gone from under a running pod. The kernel no
// longer knows its placeholders or its hosts, so it has no evidence of them.
func withdrawn(pod *corev1.Pod, info maps.PodInfo, latest func(types.NamespacedName) (*corev1.Secret, bool)) (findings []diagnosis.Finding) {
	// A workload is often deleted together with its Secret.
	if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
		return nil
	}
	for _, p := range pairsOf(pod) {
		shadow, known := latest(p.shadow)
		// The pod could not have started without one that is not optional.
		wasGiven := slices.ContainsFunc(annotations.References(&pod.Spec), func(r annotations.Reference) bool { return r.Name == p.shadow.Name && !r.Optional })
		isBound := slices.ContainsFunc(info.Bindings, func(b maps.Binding) bool { return strings.HasPrefix(b.Secret, p.secret.String()+"/") })
		if known && shadow == nil && wasGiven && !isBound {
			findings = append(findings, diagnosis.Finding{
				Secret: p.secret.String(), State: diagnosis.Failing, Reason: "secret_gone",
				Cause: "It has been deleted, or is no longer enabled, and the pod still holds its placeholders.",
				Fix:   "Restore it, or take it out of the pod's spec. Then create the pod again.",
			})
		}
	}
	return findings
}
