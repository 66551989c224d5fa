package relay

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

const (
	tcpHeaderSize  = 20
	tcpChecksumAt  = 16
	tcpRST         = 0x04
	tcpRSTAndACK   = 0x14
	udpHeaderSize  = 8
	icmpChecksumAt = 2
	hopLimit       = 64
)

// syn is the TCP header of a connection's first segment, or of the reset that gives it up.
type syn struct {
	flow
	header []byte
}

func parseSYN(packet []byte) (syn, bool) {
	if len(packet) < ipv4.HeaderLen+tcpHeaderSize {
		return syn{}, false
	}
	addresses, header := packet[12:20], packet[min(int(packet[0]&0xf)*4, len(packet)):]
	if packet[0]>>4 == ipv6.Version {
		if packet[6] != unix.IPPROTO_TCP {
			return syn{}, false
		}
		addresses, header = packet[8:ipv6.HeaderLen], packet[ipv6.HeaderLen:]
	}
	if len(header) < tcpHeaderSize {
		return syn{}, false
	}
	from, _ := netip.AddrFromSlice(addresses[:len(addresses)/2])
	to, _ := netip.AddrFromSlice(addresses[len(addresses)/2:])
	return syn{flow{
		netip.AddrPortFrom(from, binary.BigEndian.Uint16(header)),
		netip.AddrPortFrom(to, binary.BigEndian.Uint16(header[2:])),
	}, header}, true
}

func (s syn) isReset() bool { return s.header[13]&tcpRST != 0 }

func (s syn) seq() uint32 { return binary.BigEndian.Uint32(s.header[4:]) }

// packet is the SYN again, without any data that it carried. Its checksum is new, since a veth
// leaves that to hardware which is not there.
func (s syn) packet() []byte {
	return ipPacket(s.from.Addr(), s.to.Addr(), unix.IPPROTO_TCP, slices.Clone(s.header))
}

// refusal is the reset that a closed port answers with.
func (s syn) refusal() []byte {
	header := make([]byte, tcpHeaderSize)
	binary.BigEndian.PutUint16(header, s.to.Port())
	binary.BigEndian.PutUint16(header[2:], s.from.Port())
	binary.BigEndian.PutUint32(header[8:], s.seq()+1)
	header[12], header[13] = tcpHeaderSize/4<<4, tcpRSTAndACK
	return ipPacket(s.to.Addr(), s.from.Addr(), unix.IPPROTO_TCP, header)
}

// udpQuote is enough of a flow's datagram for an ICMP error to find its socket.
func udpQuote(f flow) []byte {
	header := make([]byte, udpHeaderSize)
	binary.BigEndian.PutUint16(header, f.from.Port())
	binary.BigEndian.PutUint16(header[2:], f.to.Port())
	binary.BigEndian.PutUint16(header[4:], udpHeaderSize)
	return ipPacket(f.from.Addr(), f.to.Addr(), unix.IPPROTO_UDP, header)
}

// ipPacket puts an IP header before a payload, and fills in the checksum of TCP and ICMP.
func ipPacket(from, to netip.Addr, protocol byte, payload []byte) []byte {
	addresses := append(from.AsSlice(), to.AsSlice()...)
	length := uint16(len(payload))
	pseudoHeader := binary.BigEndian.AppendUint16(append(slices.Clone(addresses), 0, protocol), length)
	switch protocol {
	case unix.IPPROTO_TCP:
		setChecksum(payload, tcpChecksumAt, pseudoHeader)
	case unix.IPPROTO_ICMPV6:
		setChecksum(payload, icmpChecksumAt, pseudoHeader)
	case unix.IPPROTO_ICMP:
		setChecksum(payload, icmpChecksumAt, nil)
	}
	if from.Is6() {
		header := []byte{ipv6.Version << 4, 0, 0, 0, byte(length >> 8), byte(length), protocol, hopLimit}
		return slices.Concat(header, addresses, payload)
	}
	// The kernel fills in this header's checksum.
	length += ipv4.HeaderLen
	header := []byte{ipv4.Version<<4 | ipv4.HeaderLen/4, 0, byte(length >> 8), byte(length), 0, 0, 0, 0, hopLimit, protocol, 0, 0}
	return slices.Concat(header, addresses, payload)
}

// setChecksum is RFC 1071, for an even number of bytes.
func setChecksum(payload []byte, at int, pseudoHeader []byte) {
	clear(payload[at : at+2])
	var sum uint32
	for word := range slices.Chunk(slices.Concat(pseudoHeader, payload), 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
		sum = sum&0xffff + sum>>16
	}
	binary.BigEndian.PutUint16(payload[at:], ^uint16(sum))
}
