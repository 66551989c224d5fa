package explain

import (
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/diagnosis"
)

// Subject gives the secret, host and address of an event, as far as it has them.
func Subject(event maps.Event) string {
	words := []string{event.Secret, event.Host}
	switch {
	case event.Addr.IsValid() && event.Port != 0:
		words = append(words, netip.AddrPortFrom(event.Addr, event.Port).String())
	case event.Addr.IsValid():
		words = append(words, event.Addr.String())
	case event.Port != 0: // in a tunnel
		words = append(words, fmt.Sprint("port ", event.Port))
	}
	return strings.Join(slices.DeleteFunc(append(words, event.Request()), func(word string) bool { return word == "" }), " ")
}

// Print writes the report for a person: the verdict, each secret's cause and fix, and then the steps.
func (r Report) Print(w io.Writer) error {
	verdict := "is not swapping"
	switch {
	case r.Swapping:
		verdict = "is swapping"
	case len(r.Secrets) == 0:
	case r.Secrets[0].State == diagnosis.NoEvidence:
		verdict = "has a secret with no recent swap, and none that is known to fail"
	case r.Secrets[len(r.Secrets)-1].State != diagnosis.Failing:
		verdict += " every secret"
	}
	fmt.Fprintf(w, "Pod %s %s.\n\n", output.Text(r.Pod), verdict)
	if last := r.Steps[len(r.Steps)-1]; len(r.Secrets) == 0 {
		fmt.Fprintf(w, "Cause: %s\nFix:   %s\n\n", last.Cause, last.Fix)
	}
	for _, finding := range r.Secrets {
		printFinding(w, finding)
	}
	for _, echo := range r.Echoes {
		fmt.Fprintf(w, "%s: %d, the last %s ago\n  %s\n\n", echo.Reason, echo.Count, output.Age(echo.Time), echo)
	}
	stopped := "BROKEN"
	if len(r.Secrets) > 0 && r.Secrets[0].State == diagnosis.NoEvidence {
		stopped = "idle"
	}
	return output.Table(w, "", r.Steps, func(step Step) []any {
		return []any{map[bool]string{true: "ok", false: stopped}[step.OK], step.Name, step.Detail}
	})
}

func printFinding(w io.Writer, f diagnosis.Finding) {
	switch name := output.Text(f.Secret); f.State {
	case diagnosis.Swapping:
		fmt.Fprintf(w, "%s: swapped %s ago\n\n", name, output.Age(f.Time))
	case diagnosis.Failing:
		fmt.Fprintf(w, "%s: not swapped %s ago (%s)\n  Cause: %s\n  Fix:   %s\n\n", name, output.Age(f.Time), f.Reason, f.Cause, f.Fix)
	default:
		fmt.Fprintf(w, "%s: no evidence\n  Seen:  %s\n  Next:  %s\n\n", name, f.Cause, f.Fix)
	}
}
