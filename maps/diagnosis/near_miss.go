package diagnosis

import (
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"getkloak.io/kloak/maps"
)

// nearMiss gives a name that the pod seems to use in place of the secret's host. What it sends
// there is not read, so this is only for a secret whose own hosts it leaves alone.
func (s secret) nearMiss() (best maps.Sighting, found bool) {
	if s.Swaps > 0 || s.hasResolved() {
		return best, false
	}
	for _, seen := range s.otherNames() {
		// A name that was in use while the secret worked has another purpose.
		if seen.First.Before(s.LastSwap) {
			continue
		}
		if proxy := s.proxyOfHosts(); proxy != nil && canonical(proxy.Hostname()) == seen.Host {
			if proxy.Scheme == "http" {
				continue
			}
			seen.What = unsupportedProxy
			return seen, true
		}
		if _, seen.What = s.nearestHost(seen.Host); seen.What == mistypedHost {
			return seen, true
		}
		if seen.What == siblingHost && !found {
			best, found = seen, true
		}
	}
	return best, found
}

// otherNames are those that none of the pod's secrets has, the latest first.
func (s secret) otherNames() (list []maps.Sighting) {
	for _, seen := range s.pod.Sightings {
		isTaken := slices.ContainsFunc(s.secrets, func(other secret) bool { return other.hasHost(seen.Host) }) ||
			slices.ContainsFunc(list, func(other maps.Sighting) bool { return other.Host == seen.Host })
		if (seen.What == maps.SignOtherName || seen.What == "wrong_server_name") && seen.Host != "" && !isTaken {
			list = append(list, seen)
		}
	}
	return list
}

func (s secret) hasResolved() bool {
	for name := range s.pod.Resolved {
		if s.hasHost(name) {
			return true
		}
	}
	return false
}

// nearestHost gives the host of the secret's that a name resembles, and how.
func (s secret) nearestHost(name string) (host, kind string) {
	for _, rule := range s.policy.Hosts {
		if !rule.IsName() {
			continue
		}
		own, part := strings.TrimPrefix(rule.String(), "*."), name
		if rule.IsWildcard() {
			labels := strings.Split(name, ".")
			part = strings.Join(labels[max(0, len(labels)-strings.Count(own, ".")-1):], ".")
		}
		switch {
		case isTypo(own, part):
			return rule.String(), mistypedHost
		case host == "" && areSiblings(own, name):
			host, kind = rule.String(), siblingHost
		}
	}
	return host, kind
}

// isTypo allows one slip, or two in a public name: a cluster's names are short, and share a long end.
func isTypo(a, b string) bool {
	slips := editDistance(a, b)
	return slips == 1 || slips == 2 && !isInternal(a) && len(a) >= 12
}

// areSiblings takes one name to lie below the other, or both to have one owner and a parent or a
// first label in common. A cluster's services have no more to do with each other than any two sites.
func areSiblings(a, b string) bool {
	if strings.HasPrefix(b, a+".") || strings.HasPrefix(a, b+".") {
		return true // a search domain was added
	}
	domainA, errA := publicsuffix.EffectiveTLDPlusOne(a)
	domainB, errB := publicsuffix.EffectiveTLDPlusOne(b)
	if errA != nil || errB != nil || domainA != domainB {
		return false
	}
	firstA, parentA, _ := strings.Cut(a, ".")
	firstB, parentB, _ := strings.Cut(b, ".")
	return strings.HasSuffix(a, "."+b) || strings.HasSuffix(b, "."+a) || firstA == firstB || parentA == parentB && !isInternal(a)
}

func isInternal(name string) bool {
	return strings.Contains(name+".", ".svc.") || strings.HasSuffix(name, ".local") || strings.HasSuffix(name, ".internal")
}

// editDistance counts the letters to add, drop, change, or exchange with the next.
func editDistance(a, b string) int {
	var beforeLast, last []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			default:
				row[j] = 1 + min(last[j-1], last[j], row[j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					row[j] = min(row[j], 1+beforeLast[j-2])
				}
			}
		}
		beforeLast, last = last, row
	}
	return last[len(b)]
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
