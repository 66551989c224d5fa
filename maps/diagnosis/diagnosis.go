// Package diagnosis says of each secret of a pod whether it is swapped, and if not, why not and
// what to do. It goes by what was read from the maps, and by the clock.
package diagnosis

import (
	"slices"
	"time"

	"getkloak.io/kloak/maps"
)

// State is the verdict on one secret.
type State string

// Only Failing is worth a warning.
const (
	Swapping   State = "swapping"
	Failing    State = "failing"
	NoEvidence State = "no_evidence"
)

// Finding is about one secret of one pod. Its texts are printable ASCII, and hold no value and no
// placeholder.
type Finding struct {
	Secret string `json:"secret"`
	State  State  `json:"state"`
	// Reason names the cause of a failure, and never changes.
	Reason string `json:"reason,omitempty"`
	// Cause and Fix are sentences. With no evidence they say how far traffic has got, and what to check.
	Cause string `json:"cause,omitempty"`
	Fix   string `json:"fix,omitempty"`
	// Step is the first of Steps that the secret does not get past.
	Step string `json:"step,omitempty"`
	// Time is that of the last swap, or of the failure.
	Time time.Time `json:"time,omitzero"`
}

// Wording is how the reader sets a secret's policy.
type Wording int

// A fix speaks of the Secret's annotations, or of the flags and the secrets file of `kloakctl run`.
const (
	Annotations Wording = iota
	Flags
)

// Hints is what the kernel does not know. Each field may be left out.
type Hints struct {
	Wording Wording
	// HostAliases are the names that the pod's hosts file answers for.
	HostAliases []string
	// Proxy is the value of the pod's HTTPS_PROXY or ALL_PROXY, and NoProxy that of its NO_PROXY.
	// A user and password in it are never shown.
	Proxy, NoProxy string
	// AnyRefusal has a placeholder that was refused count as failing, whatever was swapped since.
	AnyRefusal bool
}

// Recent is how long a swap shows that a secret is swapping.
const Recent = time.Hour

// Diagnose gives a finding for each of the pod's secrets, by name. It passes over secrets of other pods.
func Diagnose(pod maps.PodInfo, secrets []maps.SecretInfo, hints Hints) []Finding {
	findings := []Finding{}
	for _, s := range newDiagnosis(pod, secrets, hints).secrets {
		findings = append(findings, s.finding())
	}
	return findings
}

func newDiagnosis(pod maps.PodInfo, secrets []maps.SecretInfo, hints Hints) *diagnosis {
	d := &diagnosis{Hints: hints, pod: pod, now: time.Now()}
	policies := map[string]maps.SecretInfo{}
	for _, info := range secrets {
		if slices.ContainsFunc(pod.Bindings, func(b maps.Binding) bool { return b.Secret == info.Name }) {
			policies[info.Name] = info
			d.tags = append(d.tags, info.Tag)
		}
	}
	for _, binding := range pod.Bindings {
		d.secrets = append(d.secrets, secret{d, binding, policies[binding.Secret]})
	}
	return d
}

type diagnosis struct {
	Hints
	pod     maps.PodInfo
	secrets []secret
	tags    []string // of the pod's placeholders
	now     time.Time
}

// secret is one of the pod's.
type secret struct {
	*diagnosis
	maps.Binding
	policy maps.SecretInfo
}

func (s secret) finding() Finding {
	f := Finding{Secret: s.Secret}
	switch failure, ok := s.failure(); {
	case ok:
		f.State, f.Reason, f.Step, f.Time = Failing, failure.What, StepOf(failure.What), failure.Last
		f.Cause, f.Fix = s.advise(failure)
	case s.now.Sub(s.LastSwap) < Recent && (s.Refusal == nil || s.LastSwap.After(s.Refusal.Last)):
		f.State, f.Time = Swapping, s.LastSwap
	default:
		f.State, f.Time = NoEvidence, s.LastSwap
		f.Step, f.Cause, f.Fix = s.progress()
	}
	return f
}
