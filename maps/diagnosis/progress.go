package diagnosis

import (
	"slices"
	"strings"
	"time"

	"getkloak.io/kloak/maps"
)

const namesShown = 5

// progress is for a secret with no recent swap and no failure. It says how far traffic has got.
func (s secret) progress() (step, cause, fix string) {
	const sendOne = "Send a request that uses it."
	switch {
	case s.Refusal != nil && s.Refusal.Last.After(s.LastSwap):
		return "place", "It has not been sent since its value or its policy changed. Before that it was refused (" + s.Refusal.What + ").", sendOne
	case !s.LastSwap.IsZero():
		return "place", "It has not been sent since " + s.LastSwap.UTC().Format(time.RFC3339) + ", when it was swapped.", sendOne
	case s.hasNames() && !s.hasResolved() && (s.proxyOfHosts() == nil || s.counted("connection_followed").IsZero()):
		cause, fix = s.noLookup()
		return "dns", cause, fix
	case s.counted("connection_followed").IsZero():
		fix = "Check that the host is reachable, and that the client does not use QUIC."
		if !s.pod.NoVirtualIP {
			fix += " If it refuses reserved addresses, " + s.either(`set getkloak.io/virtual-ip: "false" on the pod.`, "pass --no-virtual-ip.")
		}
		return "host", s.workload() + " has opened no TCP connection to its hosts.", fix
	}
	for _, seen := range s.otherNames() {
		if host := s.hostAt(seen); host != "" && seen.What == "wrong_server_name" {
			return "host", s.workload() + " connected to the address of " + s.name(host) + ", and asked there for " + s.name(seen.Host) + ".",
				"If the client sends the secret there, make it use the host's name, or " + s.addHost(s.name(seen.Host)) + "."
		}
	}
	if s.counted("key_found").IsZero() {
		return "key", "No connection has got as far as an encrypted record from the client.",
			"Check that the TLS handshake succeeds, and that the client trusts the server's certificate."
	}
	fix = "If the client has used it, check that it sends the placeholder as it is, not hashed, encoded or compressed."
	if !s.policy.In.Body && !s.policy.In.Anywhere {
		fix += " Only the start of a body is searched: if it goes further on in one, " + s.addPlace("body") + ". " + bodyGivesAway
	}
	return "place", "Its placeholder has not been seen in any request that was read.", fix
}

func (s secret) noLookup() (cause, fix string) {
	for _, seen := range s.pod.Sightings {
		if slices.Contains(dnsFaults, seen.What) && s.hasHost(seen.Host) {
			return s.advise(seen)
		}
	}
	if proxy := s.proxyOfHosts(); proxy != nil && proxy.Scheme != "http" {
		return s.advise(maps.Sighting{What: unsupportedProxy})
	}
	var hosts, others []string
	for _, rule := range s.policy.Hosts {
		if rule.IsName() && len(hosts) < namesShown {
			hosts = append(hosts, rule.String())
		}
	}
	for _, seen := range s.otherNames() {
		if len(others) < namesShown {
			others = append(others, s.name(seen.Host))
		}
	}
	cause = s.workload() + " has not looked up " + strings.Join(hosts, " or ") + "."
	if others == nil {
		return cause, "Send a request that uses it. The client must connect by the host's name."
	}
	return cause + " It has asked for " + strings.Join(others, ", ") + ".", "If one of those should have the value, " + s.addHost("it") + "."
}
