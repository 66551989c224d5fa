package agent

import (
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
)

const (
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
