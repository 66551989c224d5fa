package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
	return l.Probes().Watch(ctx, loader.WatchOptions{KillAfter: stuckLimit, Found: a.warnOfUncapturedTLS, Log: a.log})
}

// probe covers a container, given one of its processes. The sandbox must be attached. A container
// that is about to start has a command, and its process is still the runtime's.
func (a *Agent) probe(ctx context.Context, id maps.PodID, process host.Process, command []string) error {
	defer a.sandboxes.hold(id)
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

// probeLoop covers containers that already run. It is apart from the reconciler because the first
// look at a large program is slow.
func (a *Agent) probeLoop(ctx context.Context) {
	type container struct {
		pod    maps.PodID
		cgroup string
	}
	covered := map[types.UID]sets.Set[container]{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.toProbe.wake:
		}
		requested := a.toProbe.take()
		for _, pod := range a.cluster.servedPods() {
			uid := pod.UID
			s, present := a.sandboxes.get(uid), sets.New[container]()
			if !requested.Has(uid) || !s.attached {
				continue
			}
			for _, process := range a.host.Processes(s.cgroup) {
				// One that is only created is the hook's. It still runs the runtime's own program.
				if a.hasNRI.Load() && !runsIn(pod, process.Cgroup) {
					continue
				}
				c := container{s.network.ID, process.Cgroup}
				if present.Has(c) || covered[uid].Has(c) || a.probe(ctx, c.pod, process, nil) == nil {
					present.Insert(c)
				}
			}
			covered[uid] = present
		}
		for uid := range covered {
			if !a.sandboxes.get(uid).attached {
				delete(covered, uid)
			}
		}
	}
}

// runsIn reports whether a trimmed pod's status has a running container with that cgroup.
func runsIn(pod *corev1.Pod, cgroup string) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		_, id, _ := strings.Cut(c.ContainerID, "://")
		return strings.Contains(cgroup, id)
	})
}

func (a *Agent) warnOfUncapturedTLS(id maps.PodID, report hooks.Report) {
	for _, stack := range report.Stacks {
		if stack.Supported && stack.Name != hooks.JavaStack {
			continue
		}
		for _, pod := range a.cluster.servedPods() {
			if a.sandboxes.get(pod.UID).network.ID != id || len(pairsOf(pod)) == 0 {
				continue
			}
			if message := uncaptured(pod, report.Path, stack); message != "" {
				a.events.send(problem{pod, reasonNotProbed, message})
			}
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
