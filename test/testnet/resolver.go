package testnet

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
)

// DefaultResolvConf is the resolv.conf of the node, and of a new pod.
const DefaultResolvConf = "nameserver 10.96.0.10\n"

// DNS is the resolver that the node and its pods ask.
var DNS = &Resolver{Addrs: []netip.Addr{netip.MustParseAddr("10.96.0.10"), netip.MustParseAddr("fd00:96::10")}}

// Resolver is a DNS server on port 53, over UDP and TCP. It follows CNAMEs and `*.` names,
// compresses, and truncates what does not fit.
type Resolver struct {
	// Addrs holds its IPv4 address, then its IPv6 address.
	Addrs []netip.Addr

	mu       sync.Mutex
	records  []dns.RR
	handlers map[string]dns.HandlerFunc
	sockets  []interface{ Close() error }
}

func startDNS() error {
	return errors.Join(addServerAddress(DNS.Addrs[0]), addServerAddress(DNS.Addrs[1]), DNS.start())
}

// NewResolver starts one more resolver among the servers, with no records.
func NewResolver(t testing.TB) *Resolver {
	t.Helper()
	r := &Resolver{Addrs: []netip.Addr{NewAddress(t, IPv4), NewAddress(t, IPv6)}}
	t.Cleanup(func() {
		for _, socket := range r.sockets {
			_ = socket.Close()
		}
	})
	Must(t, r.start())
	return r
}

func (r *Resolver) start() error {
	r.handlers = map[string]dns.HandlerFunc{}
	return Servers.Do(func() error {
		for _, addr := range r.Addrs {
			address := netip.AddrPortFrom(addr, 53).String()
			udp, udpErr := net.ListenPacket("udp", address)
			tcp, tcpErr := net.Listen("tcp", address)
			if err := errors.Join(udpErr, tcpErr); err != nil {
				return err
			}
			r.sockets = append(r.sockets, udp, tcp)
			go func() { _ = dns.ActivateAndServe(nil, udp, r) }()
			go func() { _ = dns.ActivateAndServe(tcp, nil, r) }()
		}
		return nil
	})
}

// Add serves records, written as in a zone file, until the test ends or remove is called.
func (r *Resolver) Add(t testing.TB, lines ...string) (remove func()) {
	t.Helper()
	var added []dns.RR
	for _, line := range lines {
		record, err := dns.NewRR(line)
		Must(t, err)
		added = append(added, record)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records = append(r.records, added...)
	remove = func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.records = slices.DeleteFunc(r.records, func(record dns.RR) bool { return slices.Contains(added, record) })
	}
	t.Cleanup(remove)
	return remove
}

// Handle leaves the queries for one name to a handler, until the test ends.
func (r *Resolver) Handle(t testing.TB, name string, handler dns.HandlerFunc) {
	set := func(handler dns.HandlerFunc) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.handlers[dns.CanonicalName(name)] = handler
	}
	set(handler)
	t.Cleanup(func() { set(nil) })
}

// ServeDNS implements [dns.Handler].
func (r *Resolver) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	r.mu.Lock()
	handler := r.handlers[dns.CanonicalName(query.Question[0].Name)]
	r.mu.Unlock()
	if handler != nil {
		handler(w, query)
		return
	}
	reply, size := r.Answer(query), dns.MinMsgSize
	if edns := query.IsEdns0(); edns != nil {
		size = int(edns.UDPSize())
		reply.SetEdns0(edns.UDPSize(), false)
	}
	if w.LocalAddr().Network() == "udp" {
		reply.Truncate(size)
	}
	reply.Compress = true
	_ = w.WriteMsg(reply)
}

// Answer is the reply that the resolver's records give to a query.
func (r *Resolver) Answer(query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	name, kind := query.Question[0].Name, query.Question[0].Qtype
	const longestChain = 16
	for range longestChain {
		records := r.lookup(name)
		if len(records) == 0 {
			reply.Rcode = dns.RcodeNameError
			break
		}
		alias, isAlias := records[0].(*dns.CNAME)
		if !isAlias || kind == dns.TypeCNAME {
			records = slices.DeleteFunc(records, func(record dns.RR) bool { return record.Header().Rrtype != kind })
			reply.Answer = append(reply.Answer, records...)
			break
		}
		reply.Answer, name = append(reply.Answer, alias), alias.Target
	}
	return reply
}

// lookup gives the records of a name, or else of the nearest wildcard above it.
func (r *Resolver) lookup(name string) (found []dns.RR) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, start := range dns.Split(name) {
		owner := name
		if i > 0 {
			owner = "*." + name[start:]
		}
		for _, record := range r.records {
			if strings.EqualFold(record.Header().Name, owner) {
				record = dns.Copy(record)
				record.Header().Name = name
				found = append(found, record)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}
