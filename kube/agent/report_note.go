package agent

import (
	"fmt"
	"strings"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/kube/bulletin"
	"getkloak.io/kloak/maps/diagnosis"
)

// secretsNote says of all a pod's secrets whether they are swapped. Failures come first.
func secretsNote(findings []diagnosis.Finding) bulletin.Note {
	byState := map[diagnosis.State][]diagnosis.Finding{}
	var gist string
	for _, found := range findings {
		byState[found.State] = append(byState[found.State], found)
		gist += fmt.Sprintln(found.Secret, found.State, found.Reason, found.Step)
	}
	failing, swapping := byState[diagnosis.Failing], byState[diagnosis.Swapping]
	lines := explained(failing, "is not swapped", "are not swapped")
	if len(swapping) > 0 {
		lines = append(lines, sentence(swapping, "was swapped at its last use", "were swapped at their last use")+".")
	}
	lines = append(lines, explained(byState[diagnosis.NoEvidence], "has had no recent swap", "have had no recent swap")...)
	if len(findings) == 0 {
		lines = []string{"No secret is bound to this pod any more, so a placeholder that it holds is not swapped."}
	}

	note := bulletin.Note{Reason: reasonNoRecentSwap, Message: strings.Join(lines, "\n"), Gist: gist, Faults: len(failing), Lasting: len(failing) > 0}
	if len(failing) > 0 {
		note.Reason = reasonNotSwapped
	} else if len(swapping) > 0 {
		note.Reason = reasonSwapped
	}
	return note
}

// explained gives a line for each cause and fix, with the secrets that share them.
func explained(findings []diagnosis.Finding, singular, plural string) (lines []string) {
	for len(findings) > 0 {
		if len(lines) == mostLines {
			return append(lines, sentence(findings, singular, plural)+" either.")
		}
		first := findings[0]
		var same, rest []diagnosis.Finding
		for _, found := range findings {
			if found.Cause == first.Cause && found.Fix == first.Fix {
				same = append(same, found)
			} else {
				rest = append(rest, found)
			}
		}
		line := sentence(same, singular, plural)
		if first.Reason != "" {
			line += " (" + first.Reason + ")"
		}
		lines, findings = append(lines, strings.TrimSpace(line+". "+first.Cause+" "+first.Fix)), rest
	}
	return lines
}

// sentence names secrets as SECRET/KEY, since they are in the pod's own namespace.
func sentence(findings []diagnosis.Finding, singular, plural string) string {
	var names []string
	for _, found := range findings {
		_, name, _ := strings.Cut(found.Secret, "/")
		names = append(names, name)
	}
	if len(names) == 1 {
		return "Secret " + names[0] + " " + singular
	}
	return "Secrets " + annotations.ListOf(names) + " " + plural
}
