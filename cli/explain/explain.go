// Package explain reports why a pod's secrets are, or are not, swapped.
package explain

import (
	"fmt"
	"slices"
	"strings"

	"getkloak.io/kloak/loader/probes"
	state "getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/diagnosis"
)

// Facts is what the pinned maps and links say.
type Facts struct {
	Name     string         // as the user gave it
	Pod      *state.PodInfo // nil if there is none of that name
	Attached bool
	Probes   []probes.Probe           // the pod's
	Secrets  []state.SecretInfo       // the pod's, and any others
	Asked    func(secret string) bool // nil asks about all
	Hints    diagnosis.Hints
}

// Report has a finding for each secret, and walks the chain of the worst as far as its first broken link.
type Report struct {
	Pod string `json:"pod"`
	// Swapping is set only if every secret is.
	Swapping bool                `json:"swapping"`
	Secrets  []diagnosis.Finding `json:"secrets"`
	Echoes   []diagnosis.Echo    `json:"echoes,omitempty"`
	Steps    []Step              `json:"steps"`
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

// Explain puts the secrets that fail first, and those that are swapping last.
func Explain(f Facts) Report {
	report := Report{Pod: f.Name, Secrets: []diagnosis.Finding{}, Steps: []Step{enabled(f)}}
	if f.Pod != nil {
		report.Pod = f.Pod.Name
	}
	if !report.Steps[0].OK {
		return report
	}
	if report.Steps = append(report.Steps, bound(f)); !report.Steps[1].OK {
		return report
	}
	findings := diagnosis.Diagnose(*f.Pod, f.Secrets, f.Hints)
	for _, wanted := range []diagnosis.State{diagnosis.Failing, diagnosis.NoEvidence, diagnosis.Swapping} {
		for _, finding := range findings {
			if finding.State == wanted && f.isAsked(finding.Secret) {
				report.Secrets = append(report.Secrets, finding)
			}
		}
	}
	report.Echoes = diagnosis.Echoes(*f.Pod, f.Secrets, f.Hints)
	report.Swapping = report.Secrets[0].State == diagnosis.Swapping
	report.Steps = append(report.Steps, trafficSteps(f, report.Secrets[0])...)
	return report
}

func (f Facts) isAsked(secret string) bool {
	return slices.ContainsFunc(f.Pod.Bindings, func(b state.Binding) bool { return b.Secret == secret }) && (f.Asked == nil || f.Asked(secret))
}

func enabled(f Facts) Step {
	step := Step{Name: "enabled"}
	switch {
	case f.Pod == nil:
		step.Cause = "This node's data plane has no pod of that name."
		step.Fix = `Run this on the pod's node. Check that the pod has getkloak.io/enabled: "true" and refers to a protected ` +
			"Secret, and read its events with kubectl describe: the agent says there why it refused a pod, and what became of the " +
			"secrets of one that has ended."
	case !f.Attached:
		step.Cause = "The pod is known, but no program is attached to its network."
		step.Fix = "Check that the agent runs on this node, and read its log and the pod's events."
	default:
		step.OK, step.Detail = true, "programs attached"
	}
	return step
}

func bound(f Facts) Step {
	var secrets []string
	for _, s := range f.Secrets {
		text := fmt.Sprintf("%s for %v", s.Name, s.Hosts)
		if len(s.Ports) > 0 {
			text += fmt.Sprintf(" port %v", s.Ports)
		}
		if f.isAsked(s.Name) {
			secrets = append(secrets, fmt.Sprintf("%s in [%s]", text, s.In))
		}
	}
	switch {
	case secrets != nil:
		return Step{Name: "bound", OK: true, Detail: strings.Join(slices.Compact(secrets), "; ")}
	case f.Hints.Wording == diagnosis.Flags:
		return Step{Name: "bound", Cause: "The sandbox has no such secret.", Fix: "Name it with --secret NAME@HOSTS, or in the secrets file."}
	}
	return Step{
		Name: "bound", Cause: "The secret is not bound to the pod.",
		Fix: `Give the Secret getkloak.io/enabled: "true" and getkloak.io/hosts, and read its events. ` +
			"Then create the pod again, so that it refers to the shadow Secret.",
	}
}
