package agent

import (
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"getkloak.io/kloak/kube/bulletin"
)

const (
	// Most problems pass at once, such as a rotated Secret that arrives before its shadow.
	problemGrace = 3 * time.Second
	// mostLines bounds the causes in one event.
	mostLines = 5
)

func eventSource(node string) corev1.EventSource {
	return corev1.EventSource{Component: "kloak-agent", Host: node}
}

// reporter decides what each pod's events say. A pod has a fixed set of topics, so nothing that
// it does can make many events.
type reporter struct {
	board   *bulletin.Board
	metrics *metrics

	mu   sync.Mutex
	pods map[types.UID]*report
}

// report is what is remembered of one pod.
type report struct {
	pod      *corev1.Pod
	problems map[string]*openProblem // by reason
	told     map[string][]string     // the messages that were given once, by reason
	verdicts verdicts
}

type openProblem struct {
	messages []string // none once it has ended
	since    time.Time
	isShown  bool
}

func newReporter(board *bulletin.Board, metrics *metrics) *reporter {
	return &reporter{board: board, metrics: metrics, pods: map[types.UID]*report{}}
}

func (r *reporter) of(pod *corev1.Pod) *report {
	if r.pods[pod.UID] == nil {
		r.pods[pod.UID] = &report{problems: map[string]*openProblem{}, told: map[string][]string{}}
	}
	r.pods[pod.UID].pod = pod
	return r.pods[pod.UID]
}

// pod gives nil for one that is not followed.
func (r *reporter) pod(uid types.UID) *corev1.Pod {
	r.mu.Lock()
	defer r.mu.Unlock()
	if report := r.pods[uid]; report != nil {
		return report.pod
	}
	return nil
}

// follow takes the pods that are served, and all their open problems.
func (r *reporter) follow(pods []*corev1.Pod, problems []problem, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	gone := sets.KeySet(r.pods)
	for _, pod := range pods {
		gone.Delete(pod.UID)
		for _, open := range r.of(pod).problems {
			if open.messages == nil {
				open.since = now
			}
			open.messages = nil
		}
	}
	for uid := range gone {
		r.board.Close(uid)
		delete(r.pods, uid)
	}
	for _, p := range problems {
		open := r.of(p.pod).problems
		if open[p.reason] == nil {
			open[p.reason] = &openProblem{since: now}
		}
		open[p.reason].messages = withLine(open[p.reason].messages, p.message)
	}
}

// tell is for a problem that is met once, and whose end is not seen.
func (r *reporter) tell(p problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	told := r.of(p.pod).told
	told[p.reason] = withLine(told[p.reason], p.message)
	r.set(p.pod, p.reason, bulletin.Note{Reason: p.reason, Message: strings.Join(told[p.reason], "\n"), Faults: len(told[p.reason])})
}

// update takes a reading of each pod that is in the kernel.
func (r *reporter) update(readings []reading, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range r.pods {
		r.showProblems(report, now)
	}
	r.metrics.notSwapped.Set(r.showReadings(readings, now, false))
}

// conclude takes the last readings of pods that are leaving the kernel.
func (r *reporter) conclude(readings []reading, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.metrics.endedNotSwapped.Add(r.showReadings(readings, now, true))
}

func (r *reporter) showProblems(report *report, now time.Time) {
	for reason, open := range report.problems {
		switch {
		case open.messages == nil:
			if open.isShown {
				r.set(report.pod, reason, bulletin.Note{Reason: reasonResolved, Message: "The problem " + reason + " has ended."})
			}
			delete(report.problems, reason)
		case now.Sub(open.since) >= problemGrace:
			open.isShown = true
			r.set(report.pod, reason, bulletin.Note{Reason: reason, Message: strings.Join(open.messages, "\n"), Faults: len(open.messages), Lasting: true})
		}
	}
}

func (r *reporter) showReadings(readings []reading, now time.Time, isLast bool) (failing float64) {
	for _, read := range readings {
		for topic, note := range incidents(read.info, now) {
			r.set(read.pod, topic, note)
		}
		if note, found := r.of(read.pod).verdicts.next(read, now, isLast); found {
			r.set(read.pod, "secrets", note)
			failing += float64(min(note.Faults, 1))
		}
	}
	return failing
}

func (r *reporter) set(pod *corev1.Pod, topic string, note bulletin.Note) {
	r.board.Set(bulletin.Subject{
		ObjectReference: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Created:         pod.CreationTimestamp.Time,
	}, topic, note)
}

func withLine(lines []string, line string) []string {
	if len(lines) == mostLines || slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}
