package agent

import (
	"slices"
	"strings"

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
		if proxy := variable(c.Env, "HTTPS_PROXY", "ALL_PROXY"); proxy != "" {
			hints.Proxy, hints.NoProxy = proxy, variable(c.Env, "NO_PROXY")
			break
		}
	}
	return hints
}

// variable gives the value of the first name that has one, in either case.
func variable(env []corev1.EnvVar, names ...string) string {
	for _, name := range names {
		for _, v := range slices.Backward(env) {
			if strings.EqualFold(v.Name, name) && v.Value != "" {
				return v.Value
			}
		}
	}
	return ""
}
