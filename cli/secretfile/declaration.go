// Package secretfile reads what a user writes for `kloakctl run`: secrets files such as kloak.yaml,
// the flag --secret, and env files. Its errors give a line and a cause, and never quote text that
// could be a part of a value.
package secretfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/credential"
	"getkloak.io/kloak/maps/secrets"
)

// Declaration is a secret before its value has been read.
type Declaration struct {
	Name string
	// Policy has no hosts, or the zero Places, where the user left those to the value's URL.
	Policy secrets.Policy
	Source Source

	File             string // empty for a flag
	line, sourceLine int
}

// Source says where a value comes from: exactly one of Literal, Env, File and Command.
type Source struct {
	Literal *secrets.Value
	Env     string
	File    string
	Command []string

	Match *regexp.Regexp // nil for the whole value, or a URL's password

	Dir              string        // in which Command runs
	Refresh, Timeout time.Duration // of Command; a Refresh of 0 is never
}

// Fault says of an error which secret it is about, and where that is declared.
func (d Declaration) Fault(err error) error {
	if d.File == "" {
		name := d.Name
		if !usualName.MatchString(name) {
			name = "NAME" // it may be the value, expanded by the shell
		}
		return fmt.Errorf("--secret %s: %w", name, err)
	}
	at, hasLine := err.(lineError)
	if !hasLine {
		at = lineError{d.line, err}
	}
	return InFile(d.File, errorAt(at.line, "secret %s: %w", d.Name, at.err))
}

// SourceFault is Fault for an error in getting the value.
func (d Declaration) SourceFault(err error) error {
	if d.sourceLine == 0 {
		return d.Fault(err)
	}
	key := "env"
	if d.Source.File != "" {
		key = "file"
	} else if d.Source.Command != nil {
		key = "command"
	}
	return d.Fault(errorAt(d.sourceLine, "valueFrom %s: %w", key, err))
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,254}$`)
	// Short words in capitals, which a key in hex or Base32 is not.
	usualName = regexp.MustCompile(`^[A-Z]{1,12}[0-9]{0,2}(?:_[A-Z0-9]{1,12})*$`)
)

// IsVariableName reports whether a secret can have this name.
func IsVariableName(name string) bool { return variableName.MatchString(name) }

// ErrTooManySecrets is for one more than maps.MaxSecretsPerPod.
var ErrTooManySecrets = fmt.Errorf("more secrets than the limit of %d: give the command only those that it needs", maps.MaxSecretsPerPod)

var errVariableName = errors.New("a variable's name has only letters, digits and underscores, and starts with no digit, as in STRIPE_KEY")

// FlagText is the flags that go with every --secret. An empty one is not given.
type FlagText struct {
	Port, In, KeepPrefix, Match, MaxLength, Mask string
	Allow                                        []string // one for each time that it is given
}

// ParseFlag reads NAME@HOSTS, or NAME alone for a URL.
func ParseFlag(flag string, text FlagText) (Declaration, error) {
	name, hosts, hasHosts := strings.Cut(flag, "@")
	if name = strings.TrimSpace(name); !variableName.MatchString(name) {
		return Declaration{}, errors.New("--secret takes a variable's name and its hosts, and no value: write it as STRIPE_KEY@api.stripe.com")
	}
	d := Declaration{Name: name, Source: Source{Env: name}, Policy: secrets.Policy{KeepPrefix: strings.TrimSpace(text.KeepPrefix)}}
	var errs [7]error
	if hasHosts {
		d.Policy.Hosts, errs[0] = secrets.ParseHosts(hosts)
	}
	d.Policy.Ports, errs[1] = secrets.ParsePorts(text.Port)
	if text.In != "" {
		d.Policy.In, errs[2] = secrets.ParsePlaces(text.In)
	}
	if text.Match != "" {
		d.Source.Match, errs[3] = credential.ParseMatch(text.Match)
	}
	if text.MaxLength != "" {
		d.Policy.MaxLength, errs[4] = secrets.ParseMaxLength(text.MaxLength)
	}
	d.Policy.Mask, errs[5] = secrets.ParseMask(text.Mask)
	if text.Allow != nil {
		d.Policy.Allow, errs[6] = secrets.ParseAllow(strings.Join(text.Allow, "\n"))
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return d, d.Fault(err)
	}
	return d, nil
}
