package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/diagnosis"
)

const reportInterval = 5 * time.Second

// reading is what the kernel had on a pod at one time.
type reading struct {
	pod      *corev1.Pod
	info     maps.PodInfo
	findings []diagnosis.Finding
}

// holds reports whether the pod has sent a secret, or its spec asks for it. It is bound to the
// other keys of its Secrets too.
func (r reading) holds(secret string) bool {
	name, key, _ := strings.Cut(strings.TrimPrefix(maps.TextName(secret), r.pod.Namespace+"/"), "/")
	wasSent := func(b maps.Binding) bool { return b.Secret == secret && (!b.LastSwap.IsZero() || b.Refusal != nil) }
	takes := func(r annotations.Reference) bool {
		return r.Name == annotations.ShadowName(name) && (key == "" || r.Takes([]string{key}))
	}
	return slices.ContainsFunc(r.info.Bindings, wasSent) || slices.ContainsFunc(annotations.References(&r.pod.Spec), takes)
}

// reportLoop keeps the events of the pods that are in the kernel.
func (a *Agent) reportLoop(ctx context.Context) {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for {
		a.reportRunning()
		shedIdleHeap()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (a *Agent) reportRunning() {
	a.reading.Lock()
	defer a.reading.Unlock()
	// A pod that is leaving has had its last reading, and may be half removed.
	readings := a.read(false, func(info maps.PodInfo) bool { return a.sandboxes.get(types.UID(info.UID)).network.ID == info.ID })
	a.reporter.update(readings, time.Now())
}

// reportLeaving comes before pods are removed from the kernel. A Job's may have had no other reading.
func (a *Agent) reportLeaving(ids []maps.PodID) {
	if len(ids) == 0 {
		return
	}
	a.reading.Lock()
	defer a.reading.Unlock()
	a.reporter.conclude(a.read(true, func(info maps.PodInfo) bool { return slices.Contains(ids, info.ID) }), time.Now())
}

func (a *Agent) read(isLast bool, isWanted func(maps.PodInfo) bool) (readings []reading) {
	infos, podsErr := a.state().Pods()
	secrets, secretsErr := a.state().Secrets()
	if err := errors.Join(podsErr, secretsErr); err != nil {
		a.log.Error("cannot read whether the pods' secrets are swapped", "error", err)
		return nil
	}
	for _, info := range infos {
		if pod := a.podOf(info); pod != nil && isWanted(info) {
			hints := hintsOf(pod)
			// A pod that ends cannot show by failing again that a refusal among swaps was no hiccup.
			hints.AnyRefusal = isLast && slices.ContainsFunc(info.Bindings, isJustRefused)
			findings := diagnosis.Diagnose(info, secrets, hints)
			readings = append(readings, reading{pod, info, append(findings, withdrawn(pod, info, a.cluster.secrets.Get)...)})
		}
	}
	return readings
}

func isJustRefused(b maps.Binding) bool {
	return b.Refusal != nil && !b.RefusalIsOutdated && time.Since(b.Refusal.Last) < 2*reportInterval
}

// podOf also finds a pod that has just left the API, or that finished while no agent ran.
func (a *Agent) podOf(info maps.PodInfo) *corev1.Pod {
	namespace, name, _ := strings.Cut(info.Name, "/")
	if pod := a.cluster.pod(types.NamespacedName{Namespace: namespace, Name: name}, types.UID(info.UID)); pod != nil {
		return pod
	}
	return a.reporter.pod(types.UID(info.UID))
}
