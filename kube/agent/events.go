package agent

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"getkloak.io/kloak/maps"
)

const (
	reportInterval = 5 * time.Second
	// Most problems pass at once, such as a rotated Secret that arrives before its shadow.
	problemGrace = 3 * time.Second
	// The API server keeps an event for an hour.
	repeatInterval = 30 * time.Minute
)

// events tells a pod's owner of problems that last.
type events struct {
	recorder record.EventRecorder
	log      *slog.Logger

	mu   sync.Mutex
	open map[problemKey]openProblem
}

type problemKey struct {
	pod             types.UID
	reason, message string
}

type openProblem struct {
	problem
	due time.Time
}

func newEvents(recorder record.EventRecorder, log *slog.Logger) *events {
	return &events{recorder: recorder, log: log}
}

// set replaces the problems that are open.
func (e *events) set(problems []problem, now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	open := map[problemKey]openProblem{}
	for _, p := range problems {
		key := problemKey{p.pod.UID, p.reason, p.message}
		due := now.Add(problemGrace)
		if earlier, found := e.open[key]; found {
			due = earlier.due
		}
		open[key] = openProblem{p, due}
	}
	e.open = open
}

// sendDue sends an event for each open problem whose time has come.
func (e *events) sendDue(now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for key, p := range e.open {
		if !now.Before(p.due) {
			e.send(p.problem)
			e.open[key] = openProblem{p.problem, now.Add(repeatInterval)}
		}
	}
}

func (e *events) send(p problem) {
	e.log.Warn(p.message, "pod", nameOf(p.pod), "reason", p.reason)
	e.recorder.Event(p.pod, corev1.EventTypeWarning, p.reason, p.message)
}

// leftOut turns what a sync could not write into problems of the pods concerned.
func leftOut(syncErr error, desired maps.Desired, pods []*corev1.Pod) []problem {
	items, _ := maps.ItemErrors(syncErr)
	var problems []problem
	for _, item := range items {
		for _, bound := range desired.Pods {
			if item.Pod != bound.ID && (item.Pod != 0 || !slices.Contains(bound.Secrets, item.Secret)) {
				continue
			}
			reason := reasonNotBound
			if item.Secret == "" {
				reason = reasonNotAttached
			}
			i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return string(pod.UID) == bound.UID })
			problems = append(problems, problem{pods[i], reason, item.Error()})
		}
	}
	return problems
}

// reportLoop polls the pods' counters, which leaves the kernel's one event queue to `kloakctl watch`.
func (a *Agent) reportLoop(ctx context.Context) {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	var seen refusals
	for now := time.Now(); ; {
		a.events.sendDue(now)
		if counted, err := a.state().Pods(); err != nil {
			a.log.Error("cannot read the pods' counters", "error", err)
		} else {
			for _, p := range seen.lasting(counted, a.cluster.servedPods(), now) {
				a.events.send(p)
			}
		}
		shedIdleHeap()
		select {
		case <-ctx.Done():
			return
		case now = <-ticker.C:
		}
	}
}
