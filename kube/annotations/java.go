package annotations

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// JavaAgent names the ConfigMap that brings the Java agent to a namespace, and a pod's volume of it.
	JavaAgent = "kloak-java-agent"
	// JavaAgentFile is the jar's key in the ConfigMap.
	JavaAgentFile = "kloak.jar"
	// JavaVariable is how a JVM is told of the jar. A pod's variable hides its image's, which no
	// webhook can read, so this is not JAVA_TOOL_OPTIONS: many images set that. Java 8, which could
	// not load the jar and would exit, ignores this one.
	JavaVariable = "JDK_JAVA_OPTIONS"
)

// WantsJavaAgent reports whether a pod asks for the Java agent.
func WantsJavaAgent(pod metav1.Object) bool { return switchSays(pod, Java, "true") }

// HasJavaAgent reports whether a pod has the Java agent's volume. That cannot change once it exists.
func HasJavaAgent(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool {
		return volume.Name == JavaAgent && volume.ConfigMap != nil && volume.ConfigMap.Name == JavaAgent
	})
}
