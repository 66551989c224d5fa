package explain

import (
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/maps"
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

// Print writes the report for a person.
func (r Report) Print(w io.Writer) error {
	verdict := map[bool]string{true: "swapping", false: "not swapping"}[r.Swapping]
	fmt.Fprintf(w, "Pod %s is %s.\n\n", output.Text(r.Pod), verdict)
	err := output.Table(w, "", r.Steps, func(step Step) []any {
		return []any{map[bool]string{true: "ok", false: "BROKEN"}[step.OK], step.Name, step.Detail}
	})
	if last := r.Steps[len(r.Steps)-1]; err == nil && !last.OK {
		_, err = fmt.Fprintf(w, "\nCause: %s\nFix:   %s\n", last.Cause, last.Fix)
	}
	return err
}
