package agent

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// trimPod keeps what the agent reads.
func trimPod(pod *corev1.Pod) {
	delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
	spec := pod.Spec
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Env: c.Env, EnvFrom: c.EnvFrom, RestartPolicy: c.RestartPolicy}
		}
	}
	pod.Spec = corev1.PodSpec{
		InitContainers: spec.InitContainers, Containers: spec.Containers, EphemeralContainers: spec.EphemeralContainers,
		Volumes: spec.Volumes, HostNetwork: spec.HostNetwork, RuntimeClassName: spec.RuntimeClassName, RestartPolicy: spec.RestartPolicy,
		HostAliases: spec.HostAliases,
	}
	// The containers' statuses go in one list.
	status := corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		if c.State.Terminated != nil {
			c.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: c.State.Terminated.ExitCode}
		}
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, ContainerID: c.ContainerID, State: c.State})
	}
	pod.Status = status
}

// runningIDs gives the runtime's ID of each container that a trimmed pod's status shows running, by
// name. After a reboot they are those of the containers before it.
func runningIDs(pod *corev1.Pod) map[string]string {
	ids := map[string]string{}
	for _, c := range pod.Status.ContainerStatuses {
		if _, id, _ := strings.Cut(c.ContainerID, "://"); c.State.Running != nil && id != "" {
			ids[c.Name] = id
		}
	}
	return ids
}

// runsIn reports whether a trimmed pod's status has a running container with that cgroup.
func runsIn(pod *corev1.Pod, cgroup string) bool {
	for _, id := range runningIDs(pod) {
		if strings.Contains(cgroup, id) {
			return true
		}
	}
	return false
}

// mayYetStart reports whether a trimmed pod has a container to come beside those that run and are
// probed. An init container runs only while another is to come.
func mayYetStart(pod *corev1.Pod, isProbed func(id string) bool) bool {
	running := runningIDs(pod)
	isDue := func(name string, policy corev1.RestartPolicy) bool {
		if id := running[name]; id != "" {
			return !isProbed(id)
		}
		return !slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			end := c.State.Terminated
			return c.Name == name && end != nil && (policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && end.ExitCode == 0)
		})
	}
	policyOf := func(c corev1.Container) corev1.RestartPolicy {
		return corev1.RestartPolicy(ptr.Deref(c.RestartPolicy, corev1.ContainerRestartPolicy(pod.Spec.RestartPolicy)))
	}
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return isDue(c.Name, policyOf(c)) }) ||
		slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.RestartPolicy != nil && isDue(c.Name, policyOf(c)) }) ||
		slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return isDue(c.Name, corev1.RestartPolicyNever) })
}
