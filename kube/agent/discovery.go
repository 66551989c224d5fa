package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"getkloak.io/kloak/loader"
)

const (
	pollInterval  = 100 * time.Millisecond // for Pending pods, without NRI
	retryInterval = 2 * time.Second        // for pods that are not attached
)

// discoverLoop finds pods through their cgroups: those that ran before the agent did, those that
// started while NRI was away, and all of them on a node without it.
func (a *Agent) discoverLoop(ctx context.Context) {
	retry := time.NewTicker(retryInterval)
	defer retry.Stop()
	var poll <-chan time.Time
	for {
		retrying := false
		select {
		case <-ctx.Done():
			return
		case <-a.toDiscover.wake:
		case <-poll:
		case <-retry.C:
			retrying = true
		}
		poll = nil
		requested := a.toDiscover.take()
		cgroups := sync.OnceValues(a.host.PodCgroups)
		for _, pod := range a.cluster.servedPods() {
			if pod.Spec.HostNetwork || ctx.Err() != nil {
				continue
			}
			polled := pod.Status.Phase == corev1.PodPending && !a.hasNRI.Load()
			if polled && poll == nil {
				poll = time.After(pollInterval)
			}
			if polled || requested.HasAny(everyPod, pod.UID) || retrying && !a.sandboxes.get(pod.UID).attached {
				a.discover(pod, cgroups)
			}
		}
	}
}

func (a *Agent) discover(pod *corev1.Pod, cgroups func() (map[types.UID]string, error)) {
	cgroup, err := a.cgroupOf(pod.UID, cgroups)
	if err != nil {
		// The kubelet makes the cgroup long before it calls a pod Running.
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			a.sandboxes.found(pod.UID, sandbox{err: err})
		}
		return
	}
	if _, err := os.Stat(cgroup); errors.Is(err, fs.ErrNotExist) {
		a.cluster.forget(pod.UID)
		a.sandboxes.remove(pod.UID)
		return
	}
	processes := a.host.Processes(cgroup)
	var s sandbox
	// A process may have just ended, or have made a namespace of its own, which has no end on the node.
	for _, process := range processes {
		if s = a.locate(process.Path("ns/net"), cgroup); s.err == nil {
			break
		}
	}
	if len(processes) > 0 {
		a.sandboxes.found(pod.UID, s)
		a.toProbe.add(pod.UID)
	}
}

func (a *Agent) cgroupOf(uid types.UID, cgroups func() (map[types.UID]string, error)) (string, error) {
	if known := a.sandboxes.get(uid).cgroup; known != "" {
		return known, nil
	}
	all, err := cgroups()
	if err == nil && all[uid] == "" {
		err = fmt.Errorf("the pod has no cgroup under %s: --cgroup-path must be the node's own cgroup mount, "+
			"and a node on cgroup v1 needs the kubelet's systemd driver", a.host.Cgroups)
	}
	return all[uid], err
}

func (a *Agent) locate(netns, cgroup string) sandbox {
	s := sandbox{netns: netns, cgroup: cgroup}
	s.err = a.host.WithNamespace(netns, func(path string) (err error) {
		s.network, err = loader.FindNetwork(path)
		return err
	})
	return s
}
