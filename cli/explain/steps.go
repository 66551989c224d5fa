package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	state "getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/diagnosis"
)

// What is counted when traffic gets past a step, and the words for that count.
var progress = map[string]struct{ step, words string }{
	"dns_learned":         {"dns", "trusted answers"},
	"connection_followed": {"host", "connections to its hosts"},
	"key_captured":        {"library", "keys captured"},
	"key_found":           {"key", "keys matched to connections"},
	"swapped":             {"place", "swaps"},
}

// trafficSteps go as far as the finding's, with the whole pod's counts beside each.
func trafficSteps(f Facts, finding diagnosis.Finding) (steps []Step) {
	for _, name := range diagnosis.Steps {
		details := counts(f.Pod, name)
		if name != finding.Step {
			steps = append(steps, Step{Name: name, OK: true, Detail: strings.Join(details, "; ")})
			continue
		}
		if name == "library" {
			details = append(details, probeNotes(f)...)
		}
		return append(steps, Step{Name: name, Detail: strings.Join(details, "; "), Reason: finding.Reason, Cause: finding.Cause, Fix: finding.Fix})
	}
	return steps
}

func counts(pod *state.PodInfo, step string) (details []string) {
	for _, reason := range slices.Sorted(maps.Keys(pod.Counts)) {
		switch p := progress[reason.String()]; {
		case p.step == step:
			details = append(details, fmt.Sprintf("%s: %d", p.words, pod.Counts[reason].Count))
		case reason.IsRefusal() && diagnosis.StepOf(reason.String()) == step:
			details = append(details, fmt.Sprintf("%s: %d", reason, pod.Counts[reason].Count))
		}
	}
	return details
}

func probeNotes(f Facts) (notes []string) {
	for _, file := range f.Probes {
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
