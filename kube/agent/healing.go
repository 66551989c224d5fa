package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/kube/agent/heal"
	"getkloak.io/kloak/kube/agent/host"
	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
)

const (
	healingsAtOnce = 4
	// After a reboot, the cluster's DNS may come up later than the agent.
	healingTries = 6
	healingPause = 2 * time.Second

	swapped = maps.Reason(bpf.StateReasonREASON_SWAPPED)
)

// healer heals pods in the background, a few at a time.
type healer struct {
	turns   chan struct{}
	running sync.WaitGroup
	// counted gives the pods as the kernel had them when the first was healed.
	counted func() ([]maps.PodInfo, error)
}

func (a *Agent) newHealer() *healer {
	return &healer{turns: make(chan struct{}, healingsAtOnce), counted: sync.OnceValues(func() ([]maps.PodInfo, error) { return a.state().Pods() })}
}

// isSuspect reports whether an adopted pod could start before its agent, and has never had a swap.
func (h *healer) isSuspect(pod *corev1.Pod, s sandbox) bool {
	if !s.adopted || annotations.HasGate(&pod.Spec) {
		return false
	}
	counted, _ := h.counted() // without them, nothing is closed on a suspicion
	return slices.ContainsFunc(counted, func(info maps.PodInfo) bool { return info.ID == s.network.ID && info.Counts[swapped].Count == 0 })
}

// runsContainers reports whether anything runs in a pod beside its sandbox.
func (a *Agent) runsContainers(pod *corev1.Pod, s sandbox) bool {
	return slices.ContainsFunc(a.host.Processes(s.cgroup), func(p host.Process) bool { return p.Cgroup != s.own || runsIn(pod, p.Cgroup) })
}

// heal is for a pod whose running containers have just been probed. It tells the pod's owner if the
// pod has run unserved.
func (a *Agent) heal(ctx context.Context, h *healer, pod *corev1.Pod, s sandbox) {
	target := heal.Pod{ID: s.network.ID, Policies: a.policiesOf(pod), Proxies: a.config.Proxies, IsLate: s.late, IsSuspect: h.isSuspect(pod, s), Probed: time.Now()}
	if len(target.Policies) == 0 {
		return
	}
	h.running.Go(func() {
		closed, err := a.healPatiently(ctx, h, target, s)
		switch {
		case ctx.Err() != nil || errors.Is(err, fs.ErrNotExist):
		case s.late || closed > 0:
			a.reporter.tell(problem{pod, reasonHealed, describeHealing(closed, err)})
		case err != nil:
			a.log.Warn("cannot tell whether a pod has connections from before it was served", "pod", nameOf(pod), "error", err)
		}
	})
}

func (a *Agent) healPatiently(ctx context.Context, h *healer, target heal.Pod, s sandbox) (closed int, err error) {
	for try := 1; ; try++ {
		h.turns <- struct{}{}
		err = a.withNetwork(s, func(path string) error {
			target.Netns = path
			count, err := heal.Heal(ctx, a.state(), target)
			closed += count
			return err
		})
		<-h.turns
		if !errors.Is(err, heal.ErrLookUp) || try == healingTries {
			return closed, err
		}
		select {
		case <-ctx.Done():
			return closed, err
		case <-time.After(healingPause << (try - 1)):
		}
	}
}

func (a *Agent) policiesOf(pod *corev1.Pod) (policies []secrets.Policy) {
	for _, p := range pairsOf(pod) {
		// The reconciler reports a fault in a Secret.
		if secret, _ := a.cluster.secrets.Get(p.secret); secret != nil && annotations.SecretEnabled(secret) {
			shadow, _ := a.cluster.secrets.Get(p.shadow)
			protection, _ := annotations.ReadSecret(secret, shadow, a.config.Defaults)
			for _, key := range protection.Keys {
				if key.Fault == nil {
					policies = append(policies, key.Policy)
				}
			}
		}
	}
	return policies
}

func describeHealing(closed int, err error) string {
	const ran = "This pod ran before Kloak served it, so it may have sent placeholders. "
	if err != nil {
		return ran + "It may still do so: restart it. Not all could be mended: " + err.Error()
	}
	return ran + fmt.Sprintf("It is served now. Connections to its hosts that were closed, so that it makes new ones: %d. "+
		"Restart it if a program in it keeps an address that DNS no longer gives, or one under a wildcard.", closed)
}
