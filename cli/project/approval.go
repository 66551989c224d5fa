package project

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/cli/secretfile"
	"getkloak.io/kloak/cli/supply"
	"getkloak.io/kloak/cli/userstate"
	"getkloak.io/kloak/maps/secrets"
)

// Request is what a kloak.yaml would do on this machine today. More than its text decides that: an
// env file can name a URL's host, a link can lead elsewhere, and PATH can find another program.
//
// It is made from what was parsed, so that no trick of YAML hides a part, and it holds no value.
type Request struct {
	path  string
	state userstate.State
	lines []string
	marks []string // one for each line, and one for the file's bytes
}

// Check refuses a file of which no approval could say where a value goes.
func Check(file secretfile.File) error {
	for _, secret := range file.Secrets {
		if secret.Source.Command != nil && secret.Policy.Hosts == nil {
			return secret.Fault(errors.New("add `hosts`: a command runs only after approval, so a host that it prints cannot be approved"))
		}
	}
	return nil
}

// NewRequest takes a file that has passed Check, and a supply that has read this file alone
// and has run no command.
func NewRequest(file secretfile.File, s *supply.Supply, state userstate.State) Request {
	r := Request{path: file.Path, state: state}
	if dir := filepath.Dir(file.Path); dir != "/" {
		if outer := findFrom(filepath.Dir(dir)); outer != "" {
			r.add("", "takes the place of %s, whose files it does not protect", outer)
		}
	}
	for _, path := range file.EnvFiles {
		r.add("", "reads variables from %s%s", path, leadsTo(path))
	}
	for i, entry := range s.Entries() {
		from, policy := entry.From, entry.Policy
		if path := file.Secrets[i].Source.File; path != "" {
			from += leadsTo(path)
		}
		to := output.List(policy.Hosts)
		if len(policy.Ports) > 0 {
			to += ", port " + output.List(policy.Ports)
		}
		if to += ", in " + policy.In.String(); policy.KeepPrefix != "" {
			to += ", and shows its start " + policy.KeepPrefix
		}
		if policy.Mask == secrets.MaskOff {
			to += ", and lets responses show it"
		}
		r.add("", "sends %s to %s; from %s", entry.Name, to, from)
		for _, rule := range policy.Allow {
			r.add("", "lets %s go in %s, and in no request that is not listed", entry.Name, rule)
		}
	}
	for _, script := range s.Scripts() {
		r.add(script.Stamp, "runs %s%s outside the sandbox", script.Path, leadsTo(script.Path))
	}
	for _, name := range file.Pass {
		r.add("", "gives the command the real value of %s", name)
	}
	for _, path := range file.Hide {
		r.add("", "hides %s", path)
	}
	r.marks = append(r.marks, r.mark(string(file.Content)))
	return r
}

func leadsTo(path string) string {
	switch target, err := filepath.EvalSymlinks(path); {
	case err != nil:
		return " (absent)"
	case target != filepath.Clean(path):
		return " (a link to " + target + ")"
	}
	return ""
}

func (r *Request) add(stamp, format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	r.lines, r.marks = append(r.lines, line), append(r.marks, r.mark(line, stamp))
}

// mark cannot be made without the user's key.
func (r Request) mark(words ...string) string {
	return fmt.Sprintf("%x", r.state.Derive(append([]string{"approval", r.path}, words...)...))
}

func (r Request) approved() []string { return strings.Fields(r.state.Recall("approval", r.path)) }

// IsApproved goes by the latest approval alone, so an older file cannot be put back.
func (r Request) IsApproved() bool { return slices.Equal(r.marks, r.approved()) }

// Approve keeps the approval for later runs.
func (r Request) Approve() error {
	return r.state.Remember(strings.Join(r.marks, "\n"), "approval", r.path)
}

// Print puts a + before what has not been approved.
func (r Request) Print(w io.Writer) {
	approved := r.approved()
	news := "is new"
	if r.IsApproved() {
		news = "is as it was approved"
	} else if len(approved) > 0 {
		news = "has changed since it was approved, or what it names has"
	}
	fmt.Fprintf(w, "%s %s. It:\n", output.Text(r.path), news)
	kept := 0
	for i, line := range r.lines {
		sign := "+"
		if slices.Contains(approved, r.marks[i]) {
			sign, kept = " ", kept+1
		}
		fmt.Fprintf(w, "  %s %s\n", sign, output.Text(line))
	}
	if gone := len(approved) - 1 - kept; gone > 0 {
		fmt.Fprintf(w, "  - no longer has %d of the lines that were approved: check that every env file and secret is still here\n", gone)
	}
}
