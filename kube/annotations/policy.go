package annotations

import (
	"cmp"
	"errors"
	"fmt"
	stdmaps "maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"getkloak.io/kloak/maps/credential"
	"getkloak.io/kloak/maps/secrets"
)

// policyKeys are the annotations that may also be written for one key of a Secret, as in hosts.KEY.
var policyKeys = []string{Hosts, Port, In, KeepPrefix, Match, MaxLength, Allow, Mask}

// ForKey gives the name of an annotation for one key. Kubernetes limits its length, and wants a
// letter or a digit at its end.
func ForKey(annotation, key string) string {
	name := annotation + "." + key
	return strings.TrimRight(name[:min(len(name), len(Prefix)+validation.LabelValueMaxLength)], "-_.")
}

// cutKey undoes ForKey, as far as that can be done without the Secret.
func cutKey(annotation string) (base, key string) {
	domain, name, _ := strings.Cut(annotation, "/")
	name, key, _ = strings.Cut(name, ".")
	return domain + "/" + name, key
}

// keysNamedBy gives the keys that an annotation may be for. A key's own spelling wins.
func keysNamedBy(annotation string, keys []string) []string {
	base, key := cutKey(annotation)
	if slices.Contains(keys, key) {
		return []string{key}
	}
	return slices.DeleteFunc(slices.Clone(keys), func(have string) bool { return key == "" || !strings.EqualFold(ForKey(base, have), annotation) })
}

// HasPolicy reports whether a Secret says anything of where its values may go.
func HasPolicy(secret metav1.Object) bool {
	for annotation := range secret.GetAnnotations() {
		if base, _ := cutKey(annotation); slices.Contains(policyKeys, base) {
			return true
		}
	}
	return false
}

// setting is an annotation as it is written.
type setting struct{ name, text string }

// settings are the annotations that apply to one key, by their names without a key.
type settings map[string]setting

// policies is a Secret's annotations, sorted by the keys that they are for.
type policies struct {
	common settings
	own    map[string]settings
	faults map[string]error // by key
	// rest is all that is not for one key.
	rest map[string]string
	// strays name no key that the Secret has.
	strays []string
}

func sortPolicies(annotations map[string]string, keys []string) policies {
	p := policies{common: settings{}, own: map[string]settings{}, faults: map[string]error{}, rest: map[string]string{}}
	for _, key := range keys {
		p.own[key] = settings{}
	}
	for _, name := range slices.Sorted(stdmaps.Keys(Only(annotations))) {
		base, suffix := cutKey(name)
		written, named := setting{name, strings.TrimPrefix(annotations[name], ByteOrderMark)}, keysNamedBy(name, keys)
		switch {
		case len(named) > 0:
		case suffix != "" && slices.Contains(policyKeys, base):
			p.strays = append(p.strays, name)
		default:
			p.common[name], p.rest[name] = written, annotations[name]
		}
		for _, key := range named {
			switch other, isTwice := p.own[key][base]; {
			case len(named) > 1:
				p.blame(key, fmt.Errorf("%s could be for %s: rename one of these keys", name, strings.Join(named, " or ")))
			case isTwice:
				p.blame(key, fmt.Errorf("%s and %s are both for it: remove one", other.name, name))
			default:
				p.own[key][base] = written
				p.blame(key, secretKeys.check(&metav1.ObjectMeta{Annotations: map[string]string{name: ""}}))
			}
		}
	}
	return p
}

func (p policies) blame(key string, err error) { p.faults[key] = errors.Join(p.faults[key], err) }

// blameStray faults the keys that an annotation may have been meant for, which would otherwise
// come under a wider policy. It returns the fault if there are none.
func (p policies) blameStray(stray string, keys []string) error {
	base, suffix := cutKey(stray)
	var meant, names []string
	for _, key := range keys {
		if _, hasOwn := p.own[key][base]; !hasOwn {
			meant, names = append(meant, key), append(names, ForKey(base, key))
		}
	}
	fix := "remove it"
	if name, found := Nearest(stray, names); found {
		meant, fix = meant[slices.Index(names, name):][:1], "write "+name
	} else if len(names) > 0 {
		fix += ", or write one of " + strings.Join(names, ", ")
	}
	err := fmt.Errorf("%s: the Secret has no key %s: %s", stray, suffix, fix)
	for _, key := range meant {
		p.blame(key, err)
	}
	if len(meant) > 0 {
		return nil
	}
	return err
}

// of gives the settings for a key.
func (p policies) of(key string) settings {
	s := stdmaps.Clone(p.common)
	stdmaps.Copy(s, p.own[key])
	return s
}

// parse reads the settings that are there. One that is present but empty gets no default: it is more
// likely a template's missing variable, and the default may be wider than what was meant.
func (s settings) parse() (policy secrets.Policy, match *regexp.Regexp, err error) {
	var problems []error
	read := func(base string, parse func(text string) error) {
		if written, set := s[base]; set {
			problems = append(problems, about(written.name, parse(written.text)))
		}
	}
	read(Hosts, func(text string) (err error) { policy.Hosts, err = secrets.ParseHosts(text); return err })
	read(In, func(text string) (err error) { policy.In, err = secrets.ParsePlaces(text); return err })
	read(Port, func(text string) (err error) {
		if policy.Ports, err = secrets.ParsePorts(text); err == nil && len(policy.Ports) == 0 {
			err = errors.New("no port is listed: name one such as 443, or remove the annotation to allow any port")
		}
		return err
	})
	read(Allow, func(text string) (err error) { policy.Allow, err = secrets.ParseAllow(text); return err })
	// With these empty, a key does without the Secret's.
	read(MaxLength, func(text string) (err error) {
		if strings.TrimSpace(text) != "" {
			policy.MaxLength, err = secrets.ParseMaxLength(text)
		}
		return err
	})
	read(Mask, func(text string) (err error) { policy.Mask, err = secrets.ParseMask(text); return err })
	read(Match, func(text string) (err error) {
		if strings.TrimSpace(text) != "" {
			match, err = credential.ParseMatch(text)
		}
		return err
	})
	policy.KeepPrefix = strings.TrimSpace(s[KeepPrefix].text)
	return policy, match, errors.Join(problems...)
}

// fillIn gives a policy what the settings leave out: from the value's URL, or else from the flags.
func (s settings) fillIn(policy *secrets.Policy, text credential.Text, defaults Defaults) error {
	var hostsErr, placesErr error
	if _, set := s[Hosts]; !set {
		policy.Hosts, hostsErr = secrets.ParseHosts(cmp.Or(text.Hosts, defaults.Hosts))
		if hostsErr != nil && text.Hosts != "" {
			// In a URL that is written wrongly, the parser's quote could be of the password.
			hostsErr = errors.New("the URL's host is no name or address: correct the URL, or list the hosts")
		}
	}
	if _, set := s[In]; !set {
		policy.In, placesErr = secrets.ParsePlaces(cmp.Or(text.In, defaults.In))
	}
	return errors.Join(about(Hosts, hostsErr), about(In, placesErr))
}
