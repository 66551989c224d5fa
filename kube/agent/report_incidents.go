package agent

import (
	"fmt"
	"strings"
	"time"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/kube/bulletin"
	"getkloak.io/kloak/maps"
)

// incidentEvents has the events for reasons of which one count is news, whatever else the pod does.
var incidentEvents = map[maps.Reason]string{
	maps.Reason(bpf.StateReasonREASON_REQUEST_NOT_ALLOWED): "RequestNotAllowed",
	maps.Reason(bpf.StateReasonREASON_REQUEST_AMBIGUOUS):   "RequestNotAllowed",
	maps.Reason(bpf.StateReasonREASON_MASKED):              "ValueEchoed",
	maps.Reason(bpf.StateReasonREASON_UNMASKABLE_ECHO):     "ValueEchoed",
	maps.Reason(bpf.StateReasonREASON_RESPONSE_UNREAD):     "ResponseNotSearched",
}

// incidents gives a note for each kind that is recent, by topic. It lasts while they go on.
func incidents(pod maps.PodInfo, now time.Time) map[string]bulletin.Note {
	notes := map[string]bulletin.Note{}
	for reason, event := range incidentEvents {
		if age := now.Sub(pod.Counts[reason].Last); age < bulletin.Lifetime {
			notes[reason.String()] = bulletin.Note{Reason: event, Message: describeIncident(pod, reason), Faults: 1, Lasting: age < bulletin.Renewal/2}
		}
	}
	return notes
}

func describeIncident(pod maps.PodInfo, reason maps.Reason) string {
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
	return message
}
