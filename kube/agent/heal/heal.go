// Package heal mends a pod that ran before Kloak served it. The kernel cannot join a TLS connection
// half way, and knows only the addresses that it has seen in the pod's DNS answers. So the pod's
// hosts are looked up once more in its name, and its older connections to them are closed.
package heal

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
)

const (
	httpsPort = 443
	noKey     = maps.Reason(bpf.StateReasonREASON_NO_KEY)
)

// Pod is one that is bound and attached, and whose running containers have their probes.
type Pod struct {
	ID       maps.PodID
	Netns    string // a path to its network namespace
	Policies []secrets.Policy
	Proxies  []maps.Proxy // that are trusted
	// IsLate means that its containers ran before it was attached. Otherwise most likely nothing is
	// amiss, and Heal neither sends anything from the pod nor closes a handshake that is under way.
	IsLate bool
	// IsSuspect means that an earlier agent may have attached it late. Without either, a connection
	// that is not followed leads to another site, even if that shares an address with a host.
	IsSuspect bool
	Probed    time.Time
}

// Heal returns how many connections it has closed, also with an error.
func Heal(ctx context.Context, state *maps.State, pod Pod) (closed int, err error) {
	pod.Policies = pod.withProxies()
	lost, err := pod.lostSockets(state)
	if err != nil || !pod.IsLate && !slices.ContainsFunc(lost, pod.mayBeToHost) {
		return 0, err
	}
	// The agent's own answers have the real addresses, and the pod's would have virtual IPs.
	addresses, lookUpErr := lookUp(ctx, dialHere, pod.names())
	isToHost := func(s socket) bool {
		return s.isFollowed || pod.hasRule(s.remote.Port(), func(rule secrets.HostRule) bool {
			return rule.MatchesAddr(s.remote.Addr()) || slices.Contains(addresses[rule.String()], s.remote.Addr())
		})
	}
	if !pod.IsLate && !slices.ContainsFunc(lost, isToHost) {
		return 0, lookUpErr
	}
	// From here on the kernel follows new connections to those addresses, so the list is final.
	_, teachErr := lookUp(ctx, pod.dial, pod.names())
	if lost, err = pod.lostSockets(state); err != nil {
		return 0, err
	}
	var unknown []netip.AddrPort
	for _, s := range lost {
		if pod.IsLate && !isToHost(s) && pod.mayBeToHost(s) {
			unknown = append(unknown, s.remote)
		}
	}
	certified := pod.certified(ctx, unknown)
	lost = slices.DeleteFunc(lost, func(s socket) bool { return !isToHost(s) && !certified[s.remote] })
	closed, err = closeSockets(pod.Netns, lost)
	return closed, errors.Join(err, teachErr)
}

// withProxies counts each proxy as a host, since where a tunnel leads cannot be told from outside.
func (p Pod) withProxies() []secrets.Policy {
	policies := slices.Clone(p.Policies)
	for _, proxy := range p.Proxies {
		policy := secrets.Policy{Hosts: []secrets.HostRule{proxy.Host}}
		if proxy.Port != 0 {
			policy.Ports = []uint16{proxy.Port}
		}
		policies = append(policies, policy)
	}
	return policies
}

// lostSockets lists the connections that the pod has made, and on which nothing will be swapped
// for want of having seen their start.
func (p Pod) lostSockets(state *maps.State) (lost []socket, err error) {
	sockets, err := outgoingSockets(p.Netns)
	if err != nil {
		return nil, err
	}
	for _, s := range sockets {
		c, err := state.Connection(p.ID, s.local, s.remote)
		if err != nil {
			return nil, err
		}
		s.isFollowed = c != nil
		if c == nil && (p.IsLate || p.IsSuspect) || c != nil && (c.Reason == noKey || p.IsLate && c.Swaps == 0 && c.Opened.Before(p.Probed)) {
			lost = append(lost, s)
		}
	}
	return lost, nil
}

// mayBeToHost goes by what is known without a lookup. A policy for any port says nothing of a port,
// so there only that of HTTPS is suspected.
func (p Pod) mayBeToHost(s socket) bool {
	return s.isFollowed || slices.ContainsFunc(p.Policies, func(policy secrets.Policy) bool {
		return slices.Contains(policy.Ports, s.remote.Port()) || len(policy.Ports) == 0 && s.remote.Port() == httpsPort
	}) || p.hasRule(s.remote.Port(), func(rule secrets.HostRule) bool { return rule.MatchesAddr(s.remote.Addr()) })
}

// hasRule reports whether a rule of a policy that allows the port passes a test.
func (p Pod) hasRule(port uint16, passes func(secrets.HostRule) bool) bool {
	return slices.ContainsFunc(p.Policies, func(policy secrets.Policy) bool {
		return (len(policy.Ports) == 0 || slices.Contains(policy.Ports, port)) && slices.ContainsFunc(policy.Hosts, passes)
	})
}

// names lists the hosts that can be looked up, which leaves out wildcards.
func (p Pod) names() (names []string) {
	for _, policy := range p.Policies {
		for _, rule := range policy.Hosts {
			if rule.IsName() && !rule.IsWildcard() {
				names = append(names, rule.String())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
