package agent

import (
	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/maps/diagnosis"
)

// hintsOf takes the proxy of the first container that has one. It sees only variables whose values
// are in the spec.
func hintsOf(pod *corev1.Pod) (hints diagnosis.Hints) {
	for _, alias := range pod.Spec.HostAliases {
		hints.HostAliases = append(hints.HostAliases, alias.Hostnames...)
	}
	for _, c := range annotations.Containers(&pod.Spec) {
		env := map[string]string{}
		for _, v := range c.Env {
			env[v.Name] = v.Value
		}
		if hints.ReadProxy(func(name string) string { return env[name] }); hints.Proxy != "" {
			break
		}
	}
	return hints
}
