package sandbox

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/miekg/dns"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/sandbox/relay"
)

// gateway is a Machine as one sandbox sees it. The data plane learns a host's addresses only from
// DNS answers, so each name that a secret is bound to must be looked up that way.
type gateway struct {
	dial      func(ctx context.Context, network, address string) (net.Conn, error)
	settle    func(context.Context) error // waits until whoever is connecting has its probes
	files     map[string]string           // the sandbox's versions, by path
	resolvers map[netip.Addr]netip.Addr   // by the address that crosses the veth
	names     map[string][]netip.Addr     // moved from the hosts file into DNS
	standIns  map[netip.Addr]string       // for the names of proxies
	proxies   []maps.Proxy                // by the address that crosses the veth
	published []Publish
}

func newGateway(m Machine, secrets []maps.Secret, published []Publish) *gateway {
	g := &gateway{dial: m.Dial, published: published, resolvers: map[netip.Addr]netip.Addr{}, names: map[string][]netip.Addr{}}
	g.standIns = map[netip.Addr]string{}
	g.files = map[string]string{
		resolvConfPath: g.readResolvConf(m.ResolvConf),
		hostsPath:      g.readHosts(g.placeProxies(m.Hosts, m.Proxies), secrets),
		nsswitchPath:   onlyFilesAndDNS(m.NSSwitch),
	}
	return g
}

// Dial implements relay.Machine.
func (g *gateway) Dial(ctx context.Context, network string, to netip.AddrPort) (net.Conn, error) {
	if network == "tcp" {
		if err := g.settle(ctx); err != nil {
			return nil, err
		}
	}
	if name, ok := g.standIns[to.Addr()]; ok {
		return g.dialName(ctx, network, name, to.Port())
	}
	addr, isResolver := g.resolvers[to.Addr()]
	if !isResolver {
		addr = relay.Unalias(to.Addr())
	}
	to = netip.AddrPortFrom(addr, to.Port())
	if network == "tcp" && g.isPublished(to) {
		return nil, syscall.ECONNREFUSED
	}
	return g.dial(ctx, network, to.String())
}

func (g *gateway) dialName(ctx context.Context, network, name string, port uint16) (net.Conn, error) {
	conn, err := g.dial(ctx, network, net.JoinHostPort(name, strconv.Itoa(int(port))))
	if err != nil {
		return nil, err
	}
	if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok && g.isPublished(peer.AddrPort()) {
		return nil, errors.Join(syscall.ECONNREFUSED, conn.Close())
	}
	return conn, nil
}

// isPublished finds where the command would receive its own packets, once they have been patched.
func (g *gateway) isPublished(to netip.AddrPort) bool {
	return slices.ContainsFunc(g.published, func(p Publish) bool { return p.isAt(to) })
}

// Answer implements relay.Machine, for the names that were taken out of the hosts file.
func (g *gateway) Answer(to netip.AddrPort, datagram []byte) []byte {
	var query dns.Msg
	_, isResolver := g.resolvers[to.Addr()]
	if len(g.names) == 0 || !isResolver || to.Port() != 53 || query.Unpack(datagram) != nil || len(query.Question) != 1 {
		return nil
	}
	question := query.Question[0]
	addrs, found := g.names[dns.CanonicalName(question.Name)]
	if !found {
		return nil
	}
	reply := new(dns.Msg).SetReply(&query)
	reply.Authoritative, reply.RecursionAvailable = true, true
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET, Ttl: 60}
	for _, addr := range addrs {
		switch {
		case question.Qtype == dns.TypeA && addr.Is4():
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		case question.Qtype == dns.TypeAAAA && addr.Is6():
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	reply.Compress = true
	packed, _ := reply.Pack() // nil sends the query on
	return packed
}

// Clients take these names for the loopback without asking anyone (RFC 6761).
func isLocalhost(name string) bool {
	return strings.HasSuffix("."+dns.CanonicalName(name), ".localhost.")
}

// withLoopbackAliases lets rules that mean the machine's loopback match it as the data plane sees it.
func withLoopbackAliases(bound []maps.Secret) ([]maps.Secret, error) {
	bound = slices.Clone(bound)
	for i, secret := range bound {
		var hosts []string
		for _, rule := range secret.Policy.Hosts {
			hosts = append(hosts, rule.String())
			if network, ok := rule.Network(); ok && network.Addr().IsLoopback() {
				hosts = append(hosts, netip.PrefixFrom(relay.Alias(network.Addr()), network.Bits()).String())
			}
			if isLocalhost(rule.String()) {
				hosts = append(hosts, relay.Alias(netip.AddrFrom4([4]byte{127, 0, 0, 1})).String(), relay.Alias(netip.IPv6Loopback()).String())
			}
		}
		var err error
		if bound[i].Policy.Hosts, err = secrets.ParseHosts(strings.Join(hosts, ",")); err != nil {
			return nil, err
		}
	}
	return bound, nil
}
