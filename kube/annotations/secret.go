package annotations

import (
	"errors"
	"fmt"
	stdmaps "maps"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/maps"
)

// ByteOrderMark starts a setting that was filled in from a file saved on Windows.
const ByteOrderMark = "\ufeff"

// Defaults stand in for the annotations that a Secret leaves out. They are written as the
// annotations are.
type Defaults struct {
	Hosts string
	In    string
}

// Check refuses defaults that no Secret could use.
func (d Defaults) Check() error {
	if len(items(d.Hosts)) > 0 {
		if _, err := maps.ParseHosts(d.Hosts); err != nil {
			return fmt.Errorf("default hosts: %w", err)
		}
	}
	if _, err := maps.ParsePlaces(d.In); err != nil {
		return fmt.Errorf("default places: %w", err)
	}
	return nil
}

// Protection is what an enabled Secret asks for.
type Protection struct {
	Policy maps.Policy
	// Keys are those whose values are replaced by placeholders, sorted.
	Keys []string
	// Warnings are about what is allowed, but that the Secret's owner should know.
	Warnings []Warning
}

// Warning is a message for an object's owner. Reason is that of the event which carries it.
type Warning struct {
	Reason  string
	Message string
}

// CheckSecret refuses misspelt keys and switches on any Secret, enabled or not.
func CheckSecret(secret *corev1.Secret) error {
	return errors.Join(secretKeys.check(secret), checkSwitch(secret, Enabled))
}

// ReadSecret reads an enabled Secret's annotations and checks its values against them. Any fault
// refuses the whole Secret. Errors give the fix, and hold no value.
func ReadSecret(secret *corev1.Secret, defaults Defaults) (Protection, error) {
	if err := errors.Join(CheckSecret(secret), checkName(secret.Name), checkType(secret.Type)); err != nil {
		return Protection{}, err
	}
	policy, policyErr := readPolicy(secret.Annotations, defaults)
	keys, keysErr := protectedKeys(secret)
	if err := errors.Join(policyErr, keysErr); err != nil {
		return Protection{}, err
	}

	protection := Protection{Policy: policy, Keys: keys}
	if slices.ContainsFunc(policy.Hosts, maps.HostRule.IsAny) {
		protection.Warnings = append(protection.Warnings, Warning{"AnyHost",
			"the hosts include *, so a bound pod can send the real value to any server, its own too: list the hosts in " + Hosts})
	}
	var problems []error
	for _, key := range keys {
		if err := checkValue(secret.Data[key], policy); err != nil {
			if len(keys) > 1 {
				err = fmt.Errorf("%w (or, to give pods this key as it is, list only the others in %s)", err, Keys)
			}
			problems = append(problems, fmt.Errorf("key %s: %w", key, err))
		} else if warning, found := signingWarning(key); found {
			protection.Warnings = append(protection.Warnings, warning)
		}
	}
	if len(problems) > 0 {
		return Protection{}, errors.Join(problems...)
	}
	return protection, nil
}

// readPolicy gives a default only for a key that is absent. One that is present but empty is more
// likely a template's missing variable, and the default may be wider than what was meant.
func readPolicy(annotations map[string]string, defaults Defaults) (maps.Policy, error) {
	read := func(key, fallback string) string {
		if value, set := annotations[key]; set {
			return strings.TrimPrefix(value, ByteOrderMark)
		}
		return fallback
	}
	hosts, hostsErr := maps.ParseHosts(read(Hosts, defaults.Hosts))
	places, placesErr := maps.ParsePlaces(read(In, defaults.In))
	ports, portsErr := maps.ParsePorts(read(Port, ""))
	if _, set := annotations[Port]; set && portsErr == nil && len(ports) == 0 {
		portsErr = errors.New("no port is listed: name one such as 443, or remove the annotation to allow any port")
	}
	policy := maps.Policy{Hosts: hosts, Ports: ports, In: places, KeepPrefix: strings.TrimSpace(read(KeepPrefix, ""))}
	return policy, errors.Join(about(Hosts, hostsErr), about(Port, portsErr), about(In, placesErr))
}

// protectedKeys refuses a listed key that the Secret lacks: the key that was meant would be copied
// to the shadow in the clear.
func protectedKeys(secret *corev1.Secret) ([]string, error) {
	all := slices.Sorted(stdmaps.Keys(secret.Data))
	listed := items(strings.TrimPrefix(secret.Annotations[Keys], ByteOrderMark))
	if len(listed) == 0 {
		return all, nil
	}

	var keys []string
	for _, key := range listed {
		// A key's own spelling wins, since a Secret may hold both "token" and "TOKEN".
		matches := []string{key}
		if !slices.Contains(all, key) {
			matches = slices.DeleteFunc(slices.Clone(all), func(have string) bool { return !strings.EqualFold(have, key) })
		}
		if len(matches) == 0 {
			// Before its first data arrives, a Secret has nothing that could be copied.
			if len(all) == 0 {
				continue
			}
			fix := "its keys are " + strings.Join(all, ", ")
			if meant, found := Nearest(key, all); found {
				fix = "write " + meant
			}
			return nil, fmt.Errorf("%s: the Secret has no key %.64q: %s", Keys, key, fix)
		}
		keys = append(keys, matches...)
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func about(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}
