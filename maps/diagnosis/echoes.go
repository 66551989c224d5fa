package diagnosis

import (
	"slices"
	"time"

	"getkloak.io/kloak/maps"
)

// An Echo is what became of a pod's responses. It says nothing against a secret's being swapped.
type Echo struct {
	Reason string    `json:"reason"`
	Count  uint64    `json:"count"`
	Time   time.Time `json:"time"` // of the last
	Cause  string    `json:"cause"`
	Fix    string    `json:"fix,omitempty"`
}

func (e Echo) String() string { return join(e.Cause, e.Fix) }

var echoReasons = []string{"response_unread", "unmaskable_echo", "masked"}

// Echoes gives those that are recent, the worst first. Their texts are as safe to show as a finding's.
func Echoes(pod maps.PodInfo, secrets []maps.SecretInfo, hints Hints) (echoes []Echo) {
	d := newDiagnosis(pod, secrets, hints)
	for _, reason := range slices.Backward(maps.Reasons()) {
		count := pod.Counts[reason]
		if !slices.Contains(echoReasons, reason.String()) || d.now.Sub(count.Last) >= Recent {
			continue
		}
		cause := d.reworded(reason.Cause())
		if last := pod.Last(reason); last != nil && last.Host != "" {
			cause += " Host: " + d.name(last.Host) + "."
		}
		echoes = append(echoes, Echo{reason.String(), count.Count, count.Last, cause, d.reworded(reason.Fix())})
	}
	return echoes
}
