package agent

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/maps"
)

// The reasons of the agent's events.
const (
	reasonGateClosed   = "GateClosed"
	reasonHealed       = "Healed"
	reasonHostNetwork  = "HostNetwork"
	reasonNotAttached  = "NotAttached"
	reasonNotProbed    = "NotProbed"
	reasonNotBound     = "SecretNotBound"
	reasonNotSwapped   = "NotSwapped"
	reasonNoRecentSwap = "NoRecentSwap"
	reasonResolved     = "Resolved"
	reasonSwapped      = "Swapped"
)

// problem is something that a pod's owner must know.
type problem struct {
	pod             *corev1.Pod
	reason, message string
}

// isServed reports whether a pod has opted in and can still run. That includes one that is being
// deleted, since a program may need its credentials to shut down.
func isServed(pod *corev1.Pod, namespace *corev1.Namespace) bool {
	return canRun(pod) && annotations.PodEnabled(pod, namespace != nil && annotations.NamespaceEnabled(namespace))
}

func canRun(pod *corev1.Pod) bool {
	return pod != nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// pair names a Secret and its shadow.
type pair struct{ secret, shadow types.NamespacedName }

// pairsOf gives the Secrets that a served pod is bound to. They are in its own namespace.
func pairsOf(pod *corev1.Pod) []pair {
	if pod.Spec.HostNetwork {
		return nil
	}
	var pairs []pair
	for _, name := range annotations.BoundSecrets(&pod.Spec) {
		pairs = append(pairs, pair{
			secret: types.NamespacedName{Namespace: pod.Namespace, Name: name},
			shadow: types.NamespacedName{Namespace: pod.Namespace, Name: annotations.ShadowName(name)},
		})
	}
	return pairs
}

// paired is what a Secret and its shadow come to.
type paired struct {
	secrets []maps.Secret
	gaps    []annotations.Gap
}

func (s snapshot) read(p pair) (v paired) {
	// A shadow that is deleted comes back, and running pods must not notice.
	if secret := s.secrets[p.secret]; secret != nil {
		v.secrets, v.gaps = annotations.Pair(secret, s.secrets[p.shadow], s.defaults)
	}
	return v
}

// plan gives the state that the kernel should have. It is a pure function.
func plan(s snapshot) (maps.Desired, []problem) {
	desired := maps.Desired{DNS: s.dns, Proxies: s.proxies}
	var problems []problem
	read := map[pair]paired{}

	for _, pod := range slices.SortedFunc(slices.Values(s.pods), byName) {
		if pod.Spec.HostNetwork {
			problems = append(problems, problem{pod, reasonHostNetwork, "Nothing is swapped for a pod on the host network: " +
				"it shares the node's interfaces, where it could read its own patched packets. Turn hostNetwork off."})
			continue
		}
		network, found := s.networks[pod.UID]
		if !found {
			continue
		}
		bound := maps.Pod{Network: network, Name: nameOf(pod), UID: string(pod.UID), NoVirtualIP: annotations.NoVirtualIP(pod), Earlier: s.offered[pod.UID]}
		for _, p := range pairsOf(pod) {
			v, found := read[p]
			if !found {
				v = s.read(p)
				desired.Secrets, read[p] = append(desired.Secrets, v.secrets...), v
			}
			for _, secret := range v.secrets {
				bound.Secrets = append(bound.Secrets, secret.Name)
			}
			for _, gap := range v.gaps {
				if slices.ContainsFunc(annotations.References(&pod.Spec), func(r annotations.Reference) bool { return r.Name == p.shadow.Name && gap.Concerns(r) }) {
					problems = append(problems, problem{pod, reasonNotBound, fmt.Sprintf("Secret %s: %v", p.secret.Name, gap.Err)})
				}
			}
		}
		desired.Pods = append(desired.Pods, bound)
	}
	return desired, problems
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func byName(a, b *corev1.Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
