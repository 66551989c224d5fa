package agent

import (
	"fmt"
	stdmaps "maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/maps"
)

// refusals follows the kernel's counts from one reading to the next. A refusal lasts if its count
// has grown at two readings within repeatInterval, and is told once in that time.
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
			if !reason.IsRefusal() {
				continue
			}
			key, count := refusalKey{info.ID, reason}, info.Counts[reason].Count
			state := r.seen[key]
			// What the first reading shows may be long past.
			if r.seen != nil && count > state.count {
				pod := byUID[info.UID]
				if pod != nil && now.Sub(state.grew) < repeatInterval && now.Sub(state.told) >= repeatInterval {
					problems = append(problems, problem{pod, reasonNotSwapped, describeRefusal(info, reason)})
					state.told = now
				}
				state.grew = now
			}
			state.count = count
			seen[key] = state
		}
	}
	r.seen = seen
	return problems
}

func describeRefusal(pod maps.PodInfo, reason maps.Reason) string {
	message := fmt.Sprintf("%s (%d times): %s %s", reason, pod.Counts[reason].Count, reason.Cause(), reason.Fix())
	last := pod.LastRefusal
	if last == nil || last.Reason != reason {
		return message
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
