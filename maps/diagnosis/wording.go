package diagnosis

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"getkloak.io/kloak/maps"
)

func (d *diagnosis) either(withAnnotations, withFlags string) string {
	if d.Wording == Flags {
		return withFlags
	}
	return withAnnotations
}

func (d *diagnosis) workload() string { return d.either("The pod", "The command") }

// setting says where a key of the policy is written, after "its hosts" or the like.
func (d *diagnosis) setting(key string) string {
	flag := "--" + key
	if key == "hosts" {
		flag = "--secret NAME@HOSTS"
	}
	return d.either("(getkloak.io/"+key+")", "("+flag+`, or "`+key+`:" in the secrets file)`)
}

func (s secret) addHost(host string) string {
	return "add " + host + " to the secret's hosts " + s.setting("hosts")
}

// addPlace gives the whole list, since to write one place drops the default.
func (s secret) addPlace(place string) string {
	return fmt.Sprintf("set the secret's places %s to %q", s.setting("in"), strings.Join(append(s.policy.In.List(), place), ","))
}

var annotationInAdvice = regexp.MustCompile(`\(getkloak\.io/([a-z]+)\)`)

// reworded takes a reason's own advice, which is written for a cluster.
func (d *diagnosis) reworded(text string) string {
	if d.Wording != Flags {
		return text
	}
	text = annotationInAdvice.ReplaceAllStringFunc(text, func(found string) string {
		return d.setting(annotationInAdvice.FindStringSubmatch(found)[1])
	})
	return strings.NewReplacer("in the pod", "in the sandbox", "this pod", "the sandbox", " pod", " command", " node", " machine").Replace(text)
}

var (
	plainName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
	letters   = regexp.MustCompile(`[A-Za-z]+`)
)

// name makes a name that the pod chose safe to show.
func (d *diagnosis) name(host string) string {
	if host = d.withoutPlaceholders(host); plainName.MatchString(host) {
		return host
	}
	return strconv.QuoteToASCII(host)
}

// withoutPlaceholders ignores case, since the kernel lowers that of a name.
func (d *diagnosis) withoutPlaceholders(text string) string {
	return letters.ReplaceAllStringFunc(text, func(word string) string {
		if slices.ContainsFunc(d.tags, func(tag string) bool {
			return tag != "" && strings.Contains(strings.ToUpper(word), strings.ToUpper(tag))
		}) {
			return "***"
		}
		return word
	})
}

// destination gives a sighting's host or else its address, with any port but that of HTTPS.
func (d *diagnosis) destination(seen maps.Sighting) string {
	switch {
	case seen.Host == "" && !seen.Addr.IsValid():
		return ""
	case seen.Host == "":
		return address(seen)
	case seen.Port == 443 || seen.Port == 0:
		return d.name(seen.Host)
	}
	return fmt.Sprintf("%s:%d", d.name(seen.Host), seen.Port)
}

func address(seen maps.Sighting) string { return netip.AddrPortFrom(seen.Addr, seen.Port).String() }
