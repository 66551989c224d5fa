package names

import (
	"slices"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
)

func TestMalformedResponsesPassAndTeachNothing(t *testing.T) {
	n := newNode(t)
	p := n.newPod(rules)
	r, m := p.toResolver(testnet.IPv4), responseWith(t, api, two...)
	good := pack(t, m)
	last := len(good) - 16 // the last record, which starts with a pointer
	edited := func(at int, bytes ...byte) []byte {
		wire := slices.Clone(good)
		copy(wire[at:], bytes)
		return wire
	}
	for about, wire := range map[string][]byte{
		"more records are counted than are there": edited(6, 0xff, 0xff),
		"a pointer to itself":                     edited(last, 0xc0, byte(last)),
		"a pointer past the end":                  edited(last, 0xff, 0xff),
		"a pointer into the header":               edited(last, 0xc0, 4),
		"a label and a pointer back to it":        slices.Concat(good[:last], []byte{1, 'a', 0xc0, byte(last)}, good[last+2:]),
		"a reserved label type":                   edited(last, 0x40),
		"an address of three bytes":               edited(last+11, 3),
		"an address that the message ends in":     good[:len(good)-1],
	} {
		t.Run(about, func(t *testing.T) {
			n.forget()
			p.expectCount(t, reasonDNSMalformed, 1)
			p.send(t, r.udp(pack(t, queryFor(m))))
			p.receiveUnchanged(t, r.back().udp(wire))
			p.expectFacts(t, api, nil)

			p.receiveUDP(t, r.back(), good)
			p.expectFacts(t, api, two)
		})
	}
}

func TestResponsesThatAreCutAreLearnedAsFarAsTheyGo(t *testing.T) {
	n := newNode(t)
	p := n.newPod(rules)
	addrs := series("203.0.113.1", 10)
	eachFamily(t, func(t *testing.T, family testnet.Family) {
		r, m := p.toResolver(family), responseWith(t, api, addrs...)
		p.expectCount(t, reasonDNSNotRewritten, 2)

		n.forget()
		p.send(t, r.udp(pack(t, queryFor(m))))
		datagram := r.back().datagram(pack(t, m))
		const inFifthRecord = 112
		p.receiveUnchanged(t, r.back().fragment(datagram, 0, inFifthRecord))
		p.receiveUnchanged(t, r.back().fragment(datagram, inFifthRecord, len(datagram)))
		p.expectFacts(t, api, addrs[:4])

		n.forget()
		p.send(t, r.udp(pack(t, queryFor(m))))
		m.Truncated = true
		p.receiveUnchanged(t, r.back().udp(pack(t, m)[:inFifthRecord-udpSize]))
		p.expectFacts(t, api, addrs[:4])
	})
}

func TestOfAJumboDatagramTheStartIsLearned(t *testing.T) {
	p, many := newNode(t).newPod(rules).attach(), series("203.0.0.1", 400)
	must(t, p.SetMTU(9000))
	serve(t, api, many...)
	p.expectCount(t, reasonDNSNotRewritten, 1)

	conn := dns.Conn{Conn: p.Dial(t, "udp", p.toResolver(testnet.IPv4).to.String()), UDPSize: 8192}
	must(t, conn.WriteMsg(queryFor(response(t, api, dns.TypeA)).SetEdns0(conn.UDPSize, false)))
	reply, err := conn.ReadMsg()
	must(t, err)
	expectEqual(t, "the addresses", addressesOf(reply), many)
	p.expectFacts(t, api, many[:recordsIn4096Bytes])
}

func TestALaterFragmentIsNotTakenForADatagram(t *testing.T) {
	p := newNode(t).newPod(rules)
	eachFamily(t, func(t *testing.T, family testnet.Family) {
		r, m := p.toResolver(family), responseWith(t, api, one...)
		p.send(t, r.udp(pack(t, queryFor(m))))
		outer := append(make([]byte, 64), r.back().datagram(pack(t, m))...)
		p.receiveUnchanged(t, r.back().fragment(outer, 64, len(outer)))
		p.expectFacts(t, api, nil)
	})
}

func TestADatagramWithNoChecksumGetsNone(t *testing.T) {
	p := newNode(t).newPod(rules)
	r, m := p.toResolver(testnet.IPv4), responseWith(t, api, one...)
	p.send(t, r.udp(pack(t, queryFor(m))))
	datagram := r.back().datagram(pack(t, m))
	datagram[6], datagram[7] = 0, 0

	out := p.receive(t, r.back().ip(unix.IPPROTO_UDP, datagram))
	out = out[len(out)-len(datagram):]
	expectEqual(t, "the checksum", be.Uint16(out[6:]), 0)
	expectEqual(t, "rewritten", isVirtual(addressesOf(unpack(t, out[udpSize:]))[0]), true)
}

func TestAChecksumThatBecomesZeroIsSentAsAllOnes(t *testing.T) {
	p := newNode(t).newPod(rules)
	r := p.toResolver(testnet.IPv6)
	rewritten := responseWith(t, api, p.resolve(t, api, one...))
	rewritten.Id = 0

	// An ID equal to the checksum brings the sum to zero.
	m := responseWith(t, api, one...)
	m.Id = be.Uint16(r.back().datagram(pack(t, rewritten))[6:])
	seen := p.exchange(t, r, m)
	seen.Compress = true
	expectEqual(t, "the checksum", be.Uint16(r.back().datagram(pack(t, seen))[6:]), 0xffff)
}

func TestManyQueriesMayBeOpenAtOnce(t *testing.T) {
	p := newNode(t).newPod(rules)
	const open = 500
	p.expectCount(t, reasonDNSRewritten, open)
	r, m := p.toResolver(testnet.IPv4), response(t, api, dns.TypeA, answerA...)
	for m.Id = range open {
		p.send(t, r.udp(pack(t, queryFor(m))))
	}
	for m.Id = range open {
		p.receiveUDP(t, r.back(), pack(t, m))
	}
}
