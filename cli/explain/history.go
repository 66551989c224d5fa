package explain

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	state "getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
)

// A request may have one placeholder swapped and another left, as its policy says.
const sameRequest = time.Second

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
	switch last := h.Pod.LastRefusal; {
	case step.Reason == untrustedProxy.String() && last != nil && last.Reason == untrustedProxy:
		step.Cause += fmt.Sprintf(" The proxy is at %s.", netip.AddrPortFrom(last.Addr, last.Port))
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
		return !slices.ContainsFunc(s.Hosts, secrets.HostRule.IsName)
	})
}

// subject says what the pod's last refusal was about, if it had this reason.
func (h history) subject(reason state.Reason) string {
	if last := h.Pod.Last(reason); last != nil && Subject(*last) != "" {
		return " (last: " + Subject(*last) + ")"
	}
	return ""
}
