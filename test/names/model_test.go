package names

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// lesson is what a response should teach.
type lesson struct {
	host       string
	addrs      []netip.Addr
	rewritten  []dns.RR
	wellFormed bool // the library lets records with no data pass
}

func model(m *dns.Msg) lesson {
	all := slices.Concat(m.Answer, m.Ns, m.Extra)
	l := lesson{wellFormed: !slices.ContainsFunc(all, func(record dns.RR) bool {
		return record.Header().Rdlength == 0 && record.Header().Rrtype != dns.TypeOPT
	})}
	q := m.Question[0]
	isService := q.Qtype == dns.TypeHTTPS || q.Qtype == dns.TypeSVCB
	name := hostName(q.Name)
	l.host = name
	if port, rest, _ := strings.Cut(name, "."); isService && strings.HasPrefix(port, "_") && len(port) <= 6 && strings.HasPrefix(rest, "_https.") {
		l.host = strings.TrimPrefix(rest, "_https.")
	}
	if !m.Response || m.Opcode != dns.OpcodeQuery || m.Rcode&0xf != dns.RcodeSuccess || len(m.Question) != 1 ||
		q.Qclass != dns.ClassINET || l.host != api && !strings.HasSuffix(l.host, ".wild.test") {
		return l
	}

	isSigned := slices.ContainsFunc(all, func(record dns.RR) bool {
		return slices.Contains([]uint16{dns.TypeRRSIG, dns.TypeSIG, dns.TypeTSIG}, record.Header().Rrtype)
	})
	for _, record := range owned(m, canonicalName(m, name), q.Qtype) {
		addrs := hintsOf(record)
		if addr, ok := addressOf(record); ok {
			addrs = append(addrs, addr.Unmap())
			if !isSigned {
				l.rewritten = append(l.rewritten, record)
			}
		}
		l.addrs = append(l.addrs, addrs...)
	}
	slices.SortFunc(l.addrs, netip.Addr.Compare)
	l.addrs = slices.Compact(l.addrs)
	return l
}

// hostName gives a name as the maps hold it, or "" for one that no host can have.
func hostName(name string) string {
	wire := make([]byte, 256)
	if _, err := dns.PackDomainName(name, wire, 0, nil, false); err != nil {
		return ""
	}
	var labels []string
	for ; wire[0] != 0; wire = wire[1+wire[0]:] {
		label := string(wire[1 : 1+wire[0]])
		if strings.ContainsFunc(label, func(r rune) bool { return r <= ' ' || r > '~' || r == '.' }) {
			return ""
		}
		labels = append(labels, strings.ToLower(label))
	}
	if labels == nil {
		return "."
	}
	return strings.Join(labels, ".")
}

func owned(m *dns.Msg, name string, kind uint16) []dns.RR {
	return slices.DeleteFunc(slices.Clone(m.Answer), func(record dns.RR) bool {
		header := record.Header()
		return name == "" || hostName(header.Name) != name || header.Class != dns.ClassINET || header.Rrtype != kind
	})
}

func canonicalName(m *dns.Msg, name string) string {
	const longestChain = 16
	for range longestChain + 1 {
		aliases := owned(m, name, dns.TypeCNAME)
		if len(aliases) == 0 {
			return name
		}
		name = hostName(aliases[0].(*dns.CNAME).Target)
	}
	return ""
}

func hintsOf(record dns.RR) (addrs []netip.Addr) {
	service, ok := record.(*dns.SVCB)
	if https, isHTTPS := record.(*dns.HTTPS); isHTTPS {
		service, ok = &https.SVCB, true
	}
	if !ok || service.Priority == 0 {
		return nil
	}
	for _, param := range service.Value {
		if key := param.Key(); key == dns.SVCB_IPV4HINT || key == dns.SVCB_IPV6HINT {
			addrs = append(addrs, ips(strings.Split(param.String(), ",")...)...)
		}
	}
	return addrs
}
