// Package explain turns a pod's counts into the reason why its secrets are, or are not, swapped.
package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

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

// A request may have one placeholder swapped and another left, as its policy says.
const sameRequest = time.Second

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

// history is a pod's counts. They run from its start, so only their times tell what is wrong now.
type history struct {
	Facts
	counts  map[state.Reason]state.Count
	notSent []string // secrets that have never been swapped
}

func newHistory(f Facts) history {
	h := history{Facts: f, counts: maps.Clone(f.Pod.Counts)}
	for _, binding := range f.Pod.Bindings {
		if binding.Swaps == 0 && slices.ContainsFunc(f.Secrets, func(s state.SecretInfo) bool { return s.Name == binding.Secret }) {
			h.notSent = append(h.notSent, binding.Secret)
		}
	}
	// The swaps were of other secrets than those asked about.
	if len(f.Secrets) < len(f.Pod.Bindings) && len(h.notSent) == len(f.Secrets) {
		delete(h.counts, swapped)
	}
	return h
}

func (h history) steps() []Step {
	steps := make([]Step, len(chain))
	// From the end, since whatever reached a link got past those before it.
	var passed time.Time
	reached := false
	for i, l := range slices.Backward(chain) {
		progress := h.counts[l.progress]
		if l.progress == swapped && progress.Count > 0 {
			progress.Last = progress.Last.Add(sameRequest)
		}
		latest := slices.MaxFunc([]time.Time{passed, progress.Last}, time.Time.Compare)
		steps[i] = h.step(l, latest, reached || progress.Count > 0)
		// Except that keys are captured from all of a pod's TLS, wherever it goes.
		if l.name != linkLibrary {
			passed, reached = latest, reached || progress.Count > 0
		}
		reached = reached || steps[i].Reason != ""
	}
	return steps
}

// step finds a link broken if its last refusal came after anything last got past it.
func (h history) step(l link, passed time.Time, reached bool) Step {
	step := Step{Name: l.name, OK: true}
	var details []string
	if count := h.counts[l.progress].Count; count > 0 && l.counted != "" {
		details = append(details, fmt.Sprintf("%s: %d", l.counted, count))
	}
	for _, reason := range slices.Sorted(maps.Keys(h.counts)) {
		if !reason.IsRefusal() || h.linkOf(reason) != l.name {
			continue
		}
		count := h.counts[reason]
		details = append(details, fmt.Sprintf("%s: %d%s", reason, count.Count, h.subject(reason)))
		if count.Last.After(passed) && !slices.Contains(harmless, reason.String()) {
			passed = count.Last
			step = Step{Name: l.name, Reason: reason.String(), Cause: reason.Cause(), Fix: reason.Fix()}
		}
	}
	switch {
	case l.name == linkLibrary && step.Reason == noKey.String():
		step.Cause = l.idleCause
	case !step.OK || reached || l.idleCause == "":
	case l.name == linkDNS && h.needsNoDNS():
		details = append(details, "not needed for an address")
	case l.name == linkDNS && h.counts[dnsQuery].Count > 0:
		step.OK, step.Cause = false, "The pod looked a host up, and no answer had an address."
		step.Fix = "Check the name's spelling, and that the DNS server answers for it."
	default:
		step.OK, step.Cause, step.Fix = false, l.idleCause, l.idleFix
	}
	if l.name == linkLibrary && !step.OK {
		details = append(details, h.probeNotes()...)
	}
	if l.counted != "" && l.progress == swapped && step.OK && len(h.notSent) > 0 {
		details = append(details, "none yet of "+strings.Join(h.notSent, ", "))
	}
	step.Detail = strings.Join(details, "; ")
	return step
}

func (h history) linkOf(reason state.Reason) string {
	// A probed library gives its keys after the connection opens.
	if reason == noKey && !h.counts[keyCaptured].Last.After(h.counts[followed].Last) {
		return linkLibrary
	}
	return linkOf(reason)
}

func (h history) probeNotes() (notes []string) {
	for _, file := range h.Probes {
		for _, stack := range file.Stacks {
			if !stack.Supported {
				notes = append(notes, fmt.Sprintf("%s in %s is not supported: %s", stack.Name, file.Path, stack.Note))
			} else if stack.Note != "" {
				notes = append(notes, fmt.Sprintf("%s in %s: %s", stack.Name, file.Path, stack.Note))
			}
		}
	}
	return notes
}

func (h history) needsNoDNS() bool {
	return slices.ContainsFunc(h.Secrets, func(s state.SecretInfo) bool {
		return !slices.ContainsFunc(s.Hosts, state.HostRule.IsName)
	})
}

// subject says what the pod's last refusal was about, if it had this reason.
func (h history) subject(reason state.Reason) string {
	if last := h.Pod.LastRefusal; last != nil && last.Reason == reason && Subject(*last) != "" {
		return " (last: " + Subject(*last) + ")"
	}
	return ""
}
