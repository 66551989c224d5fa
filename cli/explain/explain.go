// Package explain turns a pod's counts into the reason why its secrets are, or are not, swapped.
package explain

import (
	"fmt"
	"slices"
	"strings"

	"getkloak.io/kloak/loader/probes"
	state "getkloak.io/kloak/maps"
)

// Facts is what the pinned maps and links say.
type Facts struct {
	Name     string         // as the user gave it
	Pod      *state.PodInfo // nil if there is none of that name
	Attached bool
	Probes   []probes.Probe     // the pod's
	Secrets  []state.SecretInfo // those of the pod's that are asked about
}

// Report walks the chain as far as its first broken link.
type Report struct {
	Pod      string `json:"pod"`
	Swapping bool   `json:"swapping"`
	Steps    []Step `json:"steps"`
}

// Step is one link of the chain.
type Step struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
	// The rest is for the broken link. Reason is empty where nothing was refused.
	Reason string `json:"reason,omitempty"`
	Cause  string `json:"cause,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

// Explain is a pure function of the facts.
func Explain(f Facts) Report {
	report := Report{Pod: f.Name}
	if f.Pod != nil {
		report.Pod = f.Pod.Name
	}
	steps := []Step{enabled(f)}
	if f.Pod != nil {
		steps = append(append(steps, bound(f)), newHistory(f).steps()...)
	}
	broken := slices.IndexFunc(steps, func(s Step) bool { return !s.OK })
	if report.Steps, report.Swapping = steps, broken < 0; broken >= 0 {
		report.Steps = steps[:broken+1]
	}
	return report
}

func enabled(f Facts) Step {
	step := Step{Name: "enabled"}
	switch {
	case f.Pod == nil:
		step.Cause = "This node's data plane has no pod of that name."
		step.Fix = `Run this on the pod's node. Check that the pod has getkloak.io/enabled: "true" and refers to a protected ` +
			"Secret, and read its events with kubectl describe: the agent says there why it refused a pod."
	case !f.Attached:
		step.Cause = "The pod is known, but no program is attached to its network."
		step.Fix = "Check that the agent runs on this node, and read its log and the pod's events."
	default:
		step.OK, step.Detail = true, "programs attached"
	}
	return step
}

func bound(f Facts) Step {
	if len(f.Secrets) == 0 {
		return Step{
			Name: "bound", Cause: "The secret is not bound to the pod.",
			Fix: `Give the Secret getkloak.io/enabled: "true" and getkloak.io/hosts, and read its events. ` +
				"Then create the pod again, so that it refers to the shadow Secret.",
		}
	}
	var secrets []string
	for _, s := range f.Secrets {
		text := fmt.Sprintf("%s for %v", s.Name, s.Hosts)
		if len(s.Ports) > 0 {
			text += fmt.Sprintf(" port %v", s.Ports)
		}
		secrets = append(secrets, fmt.Sprintf("%s in [%s]", text, s.In))
	}
	return Step{Name: "bound", OK: true, Detail: strings.Join(secrets, "; ")}
}
