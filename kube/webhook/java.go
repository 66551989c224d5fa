package webhook

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/loader/javaagent"
)

const javaAgentDir = "/run/" + annotations.JavaAgent

// addJavaAgent gives each container the jar, and the option that loads it. It adds only what is
// missing, since the webhook may see a pod twice. It moves the entries of envFrom, so it must come
// after every patch that names one.
//
// The kubelet starts no container until the controller has made the ConfigMap, so no JVM ever
// misses the jar. An init container would do that too, but would need Kloak's image, its pull
// secret, and room in the namespace's quota and policies.
func addJavaAgent(v *verdict, spec *corev1.PodSpec, containers []annotations.Container) {
	configMap := corev1.LocalObjectReference{Name: annotations.JavaAgent}
	if !annotations.HasJavaAgent(spec) {
		v.insert("/spec/volumes", len(spec.Volumes), last, corev1.Volume{
			Name: annotations.JavaAgent,
			VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
				LocalObjectReference: configMap,
				Items:                []corev1.KeyToPath{{Key: annotations.JavaAgentFile, Path: annotations.JavaAgentFile}},
			}},
		})
	}
	option := javaagent.Options("", javaAgentDir+"/"+annotations.JavaAgentFile)
	for _, c := range containers {
		if !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == javaAgentDir }) {
			v.insert(c.Path+"/volumeMounts", len(c.VolumeMounts), last,
				corev1.VolumeMount{Name: annotations.JavaAgent, MountPath: javaAgentDir, ReadOnly: true})
		}
		if strings.Contains(lastValue(c.Env, annotations.JavaVariable), option) {
			continue
		}
		// The kubelet fills in the container's own options, wherever they come from. It would leave
		// the reference as it is if there were none, so the ConfigMap comes first with an empty value.
		v.insert(c.Path+"/envFrom", len(c.EnvFrom), first, corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: configMap}})
		v.insert(c.Path+"/env", len(c.Env), last, corev1.EnvVar{Name: annotations.JavaVariable, Value: "$(" + annotations.JavaVariable + ") " + option})
	}
}

// lastValue gives the value of the entry that counts, or "" if that has none of its own.
func lastValue(env []corev1.EnvVar, name string) (value string) {
	for _, variable := range env {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}
