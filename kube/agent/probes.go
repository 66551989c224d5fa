package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"getkloak.io/kloak/kube/agent/host"
	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/loader/hooks"
	"getkloak.io/kloak/maps"
)

// stuckLimit is how long a frozen agent can hold up the programs that pods start. Then the kernel
// kills it, which lets them through.
const stuckLimit = 30 * time.Second

func (a *Agent) watchPrograms(ctx context.Context, l *loader.Loader) (*loader.Watcher, error) {
	return l.Probes().Watch(ctx, loader.WatchOptions{KillAfter: stuckLimit, Found: a.warnOfUncapturedTLS, Unguarded: a.warnOfUnguarded, Log: a.log})
}

// probe covers a container, given one of its processes. The sandbox must be attached. A container
// that is about to start has a command, and its process is still the runtime's.
func (a *Agent) probe(ctx context.Context, id maps.PodID, process host.Process, command []string) error {
	defer a.sandboxes.use(id)
	p := a.plane.Load()
	watch := p.watcher.Add
	if command != nil {
		watch = p.watcher.AddCreated
	}
	err := errors.Join(watch(id, process.PID), p.Probes().ScanRoot(ctx, id, process.Path("root"), command))
	if err != nil && ctx.Err() == nil && !errors.Is(err, fs.ErrNotExist) {
		a.log.Warn("a container's keys may not be captured", "podID", id, "error", err)
	}
	return err
}

// coverage is what probeLoop has done for a sandbox.
type coverage struct {
	pod   maps.PodID
	looks map[string]int // at each container that runs, by its cgroup
}

// probeLoop covers containers that already run. It is apart from the reconciler because the first
// look at a large program is slow.
func (a *Agent) probeLoop(ctx context.Context) {
	covered := map[types.UID]coverage{}
	healer := a.newHealer()
	defer healer.running.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.toProbe.wake:
		}
		requested := a.toProbe.take()
		for _, pod := range a.cluster.servedPods() {
			s, before := a.sandboxes.get(pod.UID), covered[pod.UID]
			if !requested.Has(pod.UID) || !s.attached {
				continue
			}
			covered[pod.UID] = coverage{s.network.ID, a.cover(ctx, pod, s, before.looks)}
			if before.pod != s.network.ID {
				a.heal(ctx, healer, pod, s)
			}
		}
		// A pod that is attached anew, as for another address, is not healed again.
		for uid, done := range covered {
			if a.sandboxes.get(uid).network.ID != done.pod {
				delete(covered, uid)
			}
		}
	}
}

// cover probes those of a pod's containers that need it, and then lets them shake hands.
func (a *Agent) cover(ctx context.Context, pod *corev1.Pod, s sandbox, before map[string]int) map[string]int {
	// A program that is being executed at the first look has passed the watch on files, and is not
	// mapped yet. Where a container waits for the agent, there is time for a second.
	wanted := 1
	if a.holds.has(s.network.ID) && !a.hasNRI.Load() {
		wanted = 2
	}
	looks := map[string]int{}
	var probed []string
	for _, process := range a.host.Processes(s.cgroup) {
		container := process.Cgroup
		// The sandbox runs nothing, unless a container has been taken for it.
		if _, isDone := looks[container]; isDone || a.hasNRI.Load() && container == s.own && !runsIn(pod, container) {
			continue
		}
		count, wasSeen := before[container]
		// One that is only created is the hook's, and still runs the runtime's own program. But the
		// hook may have been missed, and the status waits for a postStart hook, which may be held.
		if !wasSeen && a.hasNRI.Load() && !runsIn(pod, container) {
			looks[container] = 0
			time.AfterFunc(retryInterval, func() { a.toProbe.add(pod.UID) })
			continue
		}
		if count < wanted {
			// Any other failure has been logged, and holding the container back would not mend it.
			if errors.Is(a.probe(ctx, s.network.ID, process, nil), fs.ErrNotExist) {
				continue
			}
			count++
		}
		if looks[container] = count; count >= wanted {
			probed = append(probed, container)
		} else {
			time.AfterFunc(pollInterval, func() { a.toProbe.add(pod.UID) })
		}
	}
	if ctx.Err() == nil {
		a.updateHold(pod, s, probed...)
	}
	return looks
}

// warn sends an event to the pod with an ID, if it has secrets and message gives one.
func (a *Agent) warn(id maps.PodID, message func(*corev1.Pod) string) {
	for _, pod := range a.cluster.servedPods() {
		if a.sandboxes.get(pod.UID).network.ID != id || len(pairsOf(pod)) == 0 {
			continue
		}
		if text := message(pod); text != "" {
			a.reporter.tell(problem{pod, reasonNotProbed, text})
		}
	}
}

func (a *Agent) warnOfUnguarded(id maps.PodID, err error) {
	a.warn(id, func(*corev1.Pod) string {
		return "A program that this pod starts may send its first request with the placeholder, since the agent cannot make it wait for its probes. " +
			"The node's kernel must have fanotify permission events, and its SELinux policy must allow them to the agent: " + err.Error()
	})
}

func (a *Agent) warnOfUncapturedTLS(id maps.PodID, report hooks.Report) {
	for _, stack := range report.Stacks {
		if !stack.Supported || stack.Name == hooks.JavaStack {
			a.warn(id, func(pod *corev1.Pod) string { return uncaptured(pod, report.Path, stack) })
		}
	}
}

// uncaptured says why a pod's keys will not be seen in a stack that is unsupported or Java's.
func uncaptured(pod *corev1.Pod, path string, stack hooks.Stack) string {
	nothing := fmt.Sprintf("Nothing is swapped in connections made with %s, in %+q", stack.Name, path)
	switch {
	case !stack.Supported:
		return nothing + ": " + stack.Note
	case !annotations.HasJavaAgent(&pod.Spec):
		return nothing + ", unless the image loads Kloak's Java agent itself: give the pod's manifest or template the annotation " + annotations.Java + `: "true"`
	}
	return ""
}
