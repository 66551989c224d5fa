package agent

import (
	"cmp"
	"context"
	"fmt"
	stdmaps "maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
)

const (
	reportInterval = 5 * time.Second
	swapped        = maps.Reason(bpf.StateReasonREASON_SWAPPED)
)

// toldAtOnce has the events for reasons of which one count is news, whatever else the pod does.
var toldAtOnce = map[maps.Reason]string{
	maps.Reason(bpf.StateReasonREASON_REQUEST_NOT_ALLOWED): "RequestNotAllowed",
	maps.Reason(bpf.StateReasonREASON_REQUEST_AMBIGUOUS):   "RequestNotAllowed",
	maps.Reason(bpf.StateReasonREASON_MASKED):              "ValueEchoed",
	maps.Reason(bpf.StateReasonREASON_UNMASKABLE_ECHO):     "ValueEchoed",
	maps.Reason(bpf.StateReasonREASON_RESPONSE_UNREAD):     "ResponseNotSearched",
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

// refusals follows the kernel's counts from one reading to the next. A refusal lasts if its count
// grows at two readings within repeatInterval, or if the pod has had no swap a reading after it:
// HTTP/2 sends a repeated header as an index, which is not counted again. Each kind is told once
// in repeatInterval.
type refusals struct {
	seen map[refusalKey]refusal // nil before the first reading
}

type refusalKey struct {
	pod    maps.PodID
	reason maps.Reason
}

type refusal struct {
	count      uint64
	grew, told time.Time
	isNew      bool // it grew at the last reading
}

func (r *refusals) lasting(counted []maps.PodInfo, pods []*corev1.Pod, now time.Time) []problem {
	byUID := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byUID[string(pod.UID)] = pod
	}
	var problems []problem
	seen := map[refusalKey]refusal{}
	for _, info := range counted {
		for _, reason := range slices.Sorted(stdmaps.Keys(info.Counts)) {
			event, atOnce := toldAtOnce[reason]
			if !atOnce && !reason.IsRefusal() {
				continue
			}
			key, count := refusalKey{info.ID, reason}, info.Counts[reason].Count
			state := r.seen[key]
			// What the first reading shows may be long past.
			grew := r.seen != nil && count > state.count
			repeated := grew && now.Sub(state.grew) < repeatInterval
			standing := state.isNew && info.Counts[swapped].Last.Before(info.Counts[reason].Last)
			isDue := repeated || standing
			if atOnce {
				isDue = grew
			}
			if pod := byUID[info.UID]; pod != nil && isDue && now.Sub(state.told) >= repeatInterval {
				problems = append(problems, problem{pod, cmp.Or(event, reasonNotSwapped), describeRefusal(info, reason)})
				state.told = now
			}
			if grew {
				state.grew = now
			}
			state.count, state.isNew = count, grew
			seen[key] = state
		}
	}
	r.seen = seen
	return problems
}

func describeRefusal(pod maps.PodInfo, reason maps.Reason) string {
	message := strings.TrimSpace(fmt.Sprintf("%s: %s %s", reason, reason.Cause(), reason.Fix()))
	last := pod.Last(reason)
	if last == nil {
		return message
	}
	if request := last.Request(); request != "" {
		message += " Request: " + request + "."
	}
	if last.Secret != "" {
		message += " Secret: " + last.Secret + "."
	}
	if last.Host != "" {
		// The pod chose these bytes.
		message += fmt.Sprintf(" Host: %+q.", last.Host)
	}
	if last.Addr.IsValid() {
		message += fmt.Sprintf(" Address: %s, port %d.", last.Addr, last.Port)
	}
	return message
}
