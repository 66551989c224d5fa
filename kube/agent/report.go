package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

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
	readings := a.read(func(info maps.PodInfo) bool { return a.sandboxes.get(types.UID(info.UID)).network.ID == info.ID })
	a.reporter.update(readings, time.Now())
}

// reportLeaving comes before pods are removed from the kernel. A Job's may have had no other reading.
func (a *Agent) reportLeaving(ids []maps.PodID) {
	if len(ids) == 0 {
		return
	}
	a.reading.Lock()
	defer a.reading.Unlock()
	a.reporter.conclude(a.read(func(info maps.PodInfo) bool { return slices.Contains(ids, info.ID) }), time.Now())
}

func (a *Agent) read(isWanted func(maps.PodInfo) bool) (readings []reading) {
	infos, podsErr := a.state().Pods()
	secrets, secretsErr := a.state().Secrets()
	if err := errors.Join(podsErr, secretsErr); err != nil {
		a.log.Error("cannot read whether the pods' secrets are swapped", "error", err)
		return nil
	}
	for _, info := range infos {
		if pod := a.podOf(info); pod != nil && isWanted(info) {
			readings = append(readings, reading{pod, info, diagnosis.Diagnose(info, secrets, hintsOf(pod))})
		}
	}
	return readings
}

// podOf also finds a pod that has just left the API, or that finished while no agent ran.
func (a *Agent) podOf(info maps.PodInfo) *corev1.Pod {
	namespace, name, _ := strings.Cut(info.Name, "/")
	if pod := a.cluster.pod(types.NamespacedName{Namespace: namespace, Name: name}, types.UID(info.UID)); pod != nil {
		return pod
	}
	return a.reporter.pod(types.UID(info.UID))
}
