package names

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
)

const (
	ethernetSize = 14
	udpSize      = 8
	tcpSize      = 20
	verdictNext  = ^uint32(0)
	verdictDrop  = 2
)

var be = binary.BigEndian

// route is the two ends of a packet.
type route struct{ from, to netip.AddrPort }

func (r route) back() route { return route{r.to, r.from} }

// toResolver is the route of the pod's queries.
func (p *pod) toResolver(family testnet.Family) route {
	if family == testnet.IPv4 {
		return route{netip.AddrPortFrom(p.IPv4, 40000), netip.AddrPortFrom(testnet.DNS.Addrs[0], 53)}
	}
	return route{netip.AddrPortFrom(p.IPv6, 40000), netip.AddrPortFrom(testnet.DNS.Addrs[1], 53)}
}

func eachFamily(t *testing.T, test func(t *testing.T, family testnet.Family)) {
	for _, family := range []testnet.Family{testnet.IPv4, testnet.IPv6} {
		t.Run(family.String(), func(t *testing.T) { test(t, family) })
	}
}

// ip frames a payload. The zero Ethernet addresses are those of the device that runs it.
func (r route) ip(protocol byte, payload []byte) []byte {
	frame := make([]byte, ethernetSize-2)
	if r.from.Addr().Is4() {
		frame = be.AppendUint16(append(be.AppendUint16(frame, unix.ETH_P_IP), 0x45, 0), uint16(20+len(payload)))
		frame = append(frame, 0, 0, 0, 0, 64, protocol, 0, 0)
	} else {
		frame = be.AppendUint16(append(be.AppendUint16(frame, unix.ETH_P_IPV6), 0x60, 0, 0, 0), uint16(len(payload)))
		frame = append(frame, protocol, 64)
	}
	return slices.Concat(frame, r.from.Addr().AsSlice(), r.to.Addr().AsSlice(), payload)
}

func (r route) ports() []byte {
	return be.AppendUint16(be.AppendUint16(nil, r.from.Port()), r.to.Port())
}

// datagram gives a UDP header with its checksum, and the payload.
func (r route) datagram(payload []byte) []byte {
	length := be.AppendUint16(nil, uint16(udpSize+len(payload)))
	datagram := slices.Concat(r.ports(), length, []byte{0, 0}, payload)
	summed := slices.Concat(r.from.Addr().AsSlice(), r.to.Addr().AsSlice(), []byte{0, unix.IPPROTO_UDP}, length, datagram, []byte{0})
	sum := 0
	for i := 0; i+1 < len(summed); i += 2 {
		sum += int(be.Uint16(summed[i:]))
	}
	be.PutUint16(datagram[6:], uint16(0xffff-sum%0xffff))
	return datagram
}

func (r route) udp(payload []byte) []byte { return r.ip(unix.IPPROTO_UDP, r.datagram(payload)) }

// fragment frames the bytes of a datagram from an offset to an end.
func (r route) fragment(datagram []byte, offset, end int) []byte {
	more := 0
	if end < len(datagram) {
		more = 1
	}
	if r.from.Addr().Is4() {
		frame := r.ip(unix.IPPROTO_UDP, datagram[offset:end])
		be.PutUint16(frame[ethernetSize+6:], uint16(more<<13|offset/8))
		return frame
	}
	header := be.AppendUint32(be.AppendUint16([]byte{unix.IPPROTO_UDP, 0}, uint16(offset|more)), 1)
	return r.ip(unix.IPPROTO_FRAGMENT, append(header, datagram[offset:end]...))
}

const (
	fin = 0x01
	syn = 0x02
	rst = 0x04
	ack = 0x10
)

func (r route) tcp(flags byte, seq, acknowledged uint32, payload []byte) []byte {
	header := be.AppendUint32(be.AppendUint32(r.ports(), seq), acknowledged)
	return r.ip(unix.IPPROTO_TCP, slices.Concat(header, []byte{tcpSize / 4 << 4, flags, 0xff, 0xff, 0, 0, 0, 0}, payload))
}

// run runs a tcx program on a frame, at its own end of the pod's veth.
func (p *pod) run(t testing.TB, program string, frame []byte) (verdict uint32, out []byte) {
	t.Helper()
	options, at := ebpf.RunOptions{Data: frame, DataOut: make([]byte, len(frame))}, p.Namespace
	if program == bpf.NodeProgram {
		const ifindexWord = 10 // of struct __sk_buff
		options.Context, at = [...]uint32{ifindexWord: uint32(p.VethIndex)}, testnet.Node
	}
	must(t, at.Do(func() (err error) {
		verdict, err = p.node.loader.Program(program).Run(&options)
		out = options.DataOut
		return err
	}))
	return verdict, out
}

// send passes a frame out of the pod, which must neither change nor drop it.
func (p *pod) send(t testing.TB, frame []byte) {
	t.Helper()
	if verdict, out := p.run(t, bpf.PatchProgPatch, frame); verdict != verdictNext || !slices.Equal(out, frame) {
		t.Fatalf("sent %x\ngot  %x with verdict %d", frame, out, verdict)
	}
}

// receive passes a frame into the pod, and gives it as the pod sees it.
func (p *pod) receive(t testing.TB, frame []byte) []byte {
	t.Helper()
	verdict, out := p.run(t, bpf.PatchProgReplies, frame)
	if verdict != verdictNext {
		t.Fatalf("verdict %d on %x", verdict, frame)
	}
	return out
}

func (p *pod) receiveUnchanged(t testing.TB, frame []byte) {
	t.Helper()
	if out := p.receive(t, frame); !slices.Equal(out, frame) {
		t.Fatalf("received %x\nas       %x", frame, out)
	}
}

// receiveUDP passes in a payload and gives what the pod reads. The headers, checksum included, must
// be those of a datagram that had held this from the start.
func (p *pod) receiveUDP(t testing.TB, r route, payload []byte) []byte {
	t.Helper()
	out := p.receive(t, r.udp(payload))
	seen := out[len(out)-len(payload):]
	if want := r.udp(seen); !slices.Equal(out, want) {
		t.Fatalf("the pod got %x\nwant        %x", out, want)
	}
	return seen
}
