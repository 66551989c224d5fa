package diagnosis

import (
	"slices"
	"time"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
)

// The reasons of findings that are worked out here. Any other is a maps.Reason's name, or a sign.
const (
	mistypedHost     = "mistyped_host"
	siblingHost      = "sibling_host"
	hostAlias        = "host_alias"
	unsupportedProxy = "unsupported_proxy"
)

const (
	// A failure that has gone on for a while stands as long again, up to this, whatever is swapped
	// meanwhile. So requests that work do not hide those that fail beside them.
	longestStand = 5 * time.Minute
	// A refusal says more than what its connection runs into just after.
	sameRequest = time.Second
)

var (
	// These let no placeholder out, and fail no request.
	harmless = []string{"secret_changed", "dns_not_rewritten", "virtual_ips_full", "response_unread", "unmaskable_echo"}
	// These matter only once the pod connects to an address that was therefore not learned.
	dnsFaults = []string{"dns_untrusted", "dns_unsolicited", "dns_malformed", "names_full"}
	// These show that some credential for the host is not sent as a placeholder, but not which.
	absences = []string{maps.SignSigV4, maps.SignHashedLogin, maps.SignUnboundPlaceholder, "http_upgraded"}
	// These are counted with no host.
	podFaults = []string{"virtual_ip_unknown", "routed_back"}
)

// failure gives what keeps the secret from being swapped now, if anything is known to.
func (s secret) failure() (maps.Sighting, bool) {
	fault, isFaulty := s.fault()
	refusal := s.Refusal
	if refusal != nil && (s.AnyRefusal || !s.RefusalIsOutdated && s.stands(*refusal)) && fault.Last.Before(refusal.Last.Add(sameRequest)) {
		return s.trueCause(*refusal), true
	}
	if isFaulty {
		return s.trueCause(fault), true
	}
	return s.nearMiss()
}

func (s secret) stands(seen maps.Sighting) bool {
	isMixed := s.FirstSwap.Before(seen.Last) && s.now.Sub(seen.Last) < min(seen.Last.Sub(seen.First), longestStand)
	return seen.Last.After(s.LastSwap) || isMixed
}

// fault gives the latest that may have cost the secret a swap, although its placeholder was not seen.
func (s secret) fault() (latest maps.Sighting, found bool) {
	for _, seen := range s.pod.Sightings {
		if s.suffers(seen) {
			latest, found = seen, true
			break
		}
	}
	for _, name := range podFaults {
		if last := s.counted(name); last.After(s.LastSwap) && last.After(latest.Last) {
			latest, found = maps.Sighting{What: name, Last: last}, true
		}
	}
	return latest, found
}

func (s secret) suffers(seen maps.Sighting) bool {
	switch {
	case slices.Contains(harmless, seen.What), slices.Contains(dnsFaults, seen.What), seen.What == maps.SignOtherName:
		return false
	case seen.What == "wrong_server_name":
		// Another site may share the address.
		return seen.Host == "" && s.hostAt(seen) != "" && s.stands(seen)
	case !s.goesTo(seen), s.isProvidedFor(seen):
		return false
	case seen.What == "not_tls" || seen.What == "not_http":
		// All of the pod's traffic is to such a secret's hosts.
		if slices.ContainsFunc(s.policy.Hosts, secrets.HostRule.IsAny) {
			return false
		}
	case seen.What == maps.SignNoSuchHost:
		return s.pod.Resolved[seen.Host] == nil && seen.Last.After(s.LastSwap)
	case slices.Contains(absences, seen.What):
		hasLikelier := slices.ContainsFunc(s.secrets, func(other secret) bool { return other.goesTo(seen) && other.LastSwap.IsZero() })
		if hasLikelier {
			return s.LastSwap.IsZero()
		}
		// A signed request may carry its key's ID, which is swapped just after.
		return seen.Last.After(s.LastSwap) || seen.What != maps.SignSigV4 && s.stands(seen)
	}
	// Once a secret is known to work, its clients' traffic to other ports is not about it.
	isItsPort := len(s.policy.Ports) == 0 || seen.Port == 0 || slices.Contains(s.policy.Ports, seen.Port) || seen.What == maps.SignUnresolvedHost
	return (isItsPort || s.LastSwap.IsZero()) && s.stands(seen)
}

// isProvidedFor reports whether the policy has since been changed as the fault's fix would say.
func (s secret) isProvidedFor(seen maps.Sighting) bool {
	if seen.What == "not_http" {
		return s.policy.In.Anywhere || s.policy.In.Login && isLoginPort(seen.Port)
	}
	return seen.What == maps.SignUnresolvedHost && s.hasAddress(seen)
}

// goesTo reports whether a sighting's host is one of the secret's.
func (s secret) goesTo(seen maps.Sighting) bool {
	if seen.Host == "" {
		return s.hostAt(seen) != "" || s.hasAddress(seen)
	}
	return s.hasHost(seen.Host) || !s.hasNames() && s.hasAddress(seen)
}

func (s secret) hasHost(name string) bool {
	return slices.ContainsFunc(s.policy.Hosts, func(rule secrets.HostRule) bool { return rule.MatchesName(name) })
}

func (s secret) hasNames() bool { return slices.ContainsFunc(s.policy.Hosts, secrets.HostRule.IsName) }

func (s secret) hasAddress(seen maps.Sighting) bool {
	return slices.ContainsFunc(s.policy.Hosts, func(rule secrets.HostRule) bool { return rule.MatchesAddr(seen.Addr) })
}

// hostAt gives a host of the secret's that DNS has given the sighting's address, or "".
func (s secret) hostAt(seen maps.Sighting) (host string) {
	for name, addrs := range s.pod.Resolved {
		if name > host && s.hasHost(name) && slices.Contains(addrs, seen.Addr) {
			host = name
		}
	}
	return host
}

// trueCause looks behind a failure that follows from another.
func (s secret) trueCause(seen maps.Sighting) maps.Sighting {
	switch {
	case seen.What == "no_key":
		for _, name := range []string{"keys_full", "key_unreadable"} {
			if s.counted(name).After(seen.First.Add(-time.Minute)) {
				seen.What = name
			}
		}
	case seen.What == "request_ambiguous":
		last := s.pod.LastRefusedRequest
		if last != nil && last.Path == "" && s.counted("connections_full").After(seen.Last.Add(-sameRequest)) {
			seen.What = "connections_full" // its path found no room
		}
	case seen.What == maps.SignUnresolvedHost, seen.What == "wrong_host" && s.hasHost(seen.Host):
		return s.whyUnresolved(seen)
	}
	return seen
}

// whyUnresolved is for a connection to one of the secret's hosts, at an address that is not known as that host's.
func (s secret) whyUnresolved(seen maps.Sighting) maps.Sighting {
	for _, other := range s.pod.Sightings {
		isThisConnection := other.Addr == seen.Addr && other.Port == seen.Port && seen.Last.Sub(other.Last) < time.Minute &&
			(other.What == "untrusted_proxy" || other.What == "connections_full")
		isItsLookup := other.Host == seen.Host && slices.Contains(dnsFaults, other.What) && !slices.Contains(s.pod.Resolved[seen.Host], seen.Addr)
		if isThisConnection || isItsLookup {
			other.Last = seen.Last
			return other
		}
	}
	switch proxy := s.proxyFor(seen.Host); {
	case proxy != nil && proxy.Scheme != "http":
		seen.What = unsupportedProxy
	case slices.ContainsFunc(s.HostAliases, func(alias string) bool { return canonical(alias) == seen.Host }):
		seen.What = hostAlias
	default:
		seen.What = maps.SignUnresolvedHost
	}
	return seen
}

// counted gives when the pod last counted a reason.
func (d *diagnosis) counted(name string) time.Time {
	for reason, count := range d.pod.Counts {
		if reason.String() == name {
			return count.Last
		}
	}
	return time.Time{}
}
