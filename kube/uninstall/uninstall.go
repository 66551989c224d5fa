// Package uninstall takes Kloak off every node of a cluster. An agent that stops detaches nothing,
// so its DaemonSet is made to run a cleaner in its place, with the same mounts and privileges.
package uninstall

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

// CleanCommand is the command of kloakd that cleans a node and then reports ready.
const CleanCommand = "clean-node"

// With no surge, each agent is gone before its cleaner starts, and so cannot attach again.
const toCleaners = `{"spec": {
	"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}},
	"template": {"spec": {"containers": [{"name": "agent", "args": ["` + CleanCommand + `"]}]}}
}}`

// CleanNodes returns once each node of the agents' DaemonSet is clean. If ctx ends first, the
// error names the nodes that are not. It is safe to call again.
func CleanNodes(ctx context.Context, client kubernetes.Interface, namespace, daemonSet string, log *slog.Logger) error {
	_, err := client.AppsV1().DaemonSets(namespace).Patch(ctx, daemonSet, types.StrategicMergePatchType, []byte(toCleaners), metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no DaemonSet %s/%s to clean the nodes with: check --namespace, or run `kloakctl uninstall` on each node", namespace, daemonSet)
	}
	if err != nil {
		return fmt.Errorf("stopping the agents: %w", err)
	}

	left := "the rollout has not been seen"
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		now, err := whatIsLeft(ctx, client, namespace, daemonSet)
		if err != nil {
			log.Warn("could not follow the rollout", "error", err)
			return false, nil
		}
		if now != left && now != "" {
			log.Info("waiting", "because", now)
		}
		left = now
		return left == "", nil
	})
	if err != nil {
		return fmt.Errorf("gave up because %s. The agents are stopped: try again, or go on with `helm uninstall --no-hooks`, "+
			"and later restart those nodes or run `kloakctl uninstall` on them", left)
	}
	log.Info("every node is clean")
	return nil
}

// whatIsLeft gives "" once the nodes are clean.
func whatIsLeft(ctx context.Context, client kubernetes.Interface, namespace, name string) (string, error) {
	daemonSet, err := client.AppsV1().DaemonSets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	pods, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(daemonSet.Spec.Selector)})
	if err != nil {
		return "", err
	}

	var nodes []string
	for _, pod := range pods.Items {
		if pod.Spec.NodeName != "" && !hasCleaned(&pod) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	if len(nodes) > 0 {
		slices.Sort(nodes)
		return "these nodes are not clean: " + strings.Join(slices.Compact(nodes), ", "), nil
	}
	// Between an agent's end and its cleaner's start, a node has no pod to go by.
	status := daemonSet.Status
	if status.ObservedGeneration < daemonSet.Generation || min(status.UpdatedNumberScheduled, status.NumberReady) < status.DesiredNumberScheduled {
		return "a cleaner has not run on every node", nil
	}
	return "", nil
}

func hasCleaned(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return slices.Contains(c.Args, CleanCommand) }) &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
}
