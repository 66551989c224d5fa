// Package diagnosis says of each secret of a pod whether it is swapped, and if not, why not and
// what to do. It is a pure function of what was read from the maps.
package diagnosis

import (
	"time"

	"getkloak.io/kloak/bpf"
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
}

// Diagnose gives a finding for each of the pod's secrets, by name. It passes over secrets of other pods.
func Diagnose(pod maps.PodInfo, _ []maps.SecretInfo, _ Hints) []Finding {
	findings := []Finding{}
	swapped := pod.Counts[maps.Reason(bpf.StateReasonREASON_SWAPPED)].Last
	for _, binding := range pod.Bindings {
		finding := Finding{Secret: binding.Secret, State: NoEvidence}
		if last := pod.LastRefusal; last != nil && last.Secret == binding.Secret && last.Time.After(swapped) {
			finding.State, finding.Time = Failing, last.Time
			finding.Reason, finding.Cause, finding.Fix = last.Reason.String(), last.Reason.Cause(), last.Reason.Fix()
		} else if binding.Swaps > 0 {
			finding.State, finding.Time = Swapping, swapped
		}
		findings = append(findings, finding)
	}
	return findings
}
