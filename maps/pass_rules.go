package maps

import (
	"encoding/binary"
	"net/netip"

	"getkloak.io/kloak/bpf"
)

// addRules writes the union of a pod's host rules. Those that the pod has already are kept even
// when a new one finds no room.
func (p *pass) addRules(pod PodID, entries []*entry) error {
	names, networks := map[uint64]uint32{}, map[netip.Prefix]uint32{}
	for _, e := range entries {
		for id := range e.names {
			names[id] |= e.places
		}
		for _, network := range e.networks {
			networks[network] |= e.places
		}
	}
	var failure error
	for id, places := range names {
		key := bpf.StatePodRuleKey{Pod: uint64(pod), Rule: id}
		p.want.podRules[key] = true
		failure = worse(failure, p.podRules.put(key, places))
	}
	for network := range networks {
		key := bpf.StatePodNetworkKey{Addr: network.Addr().As16()}
		key.PrefixLength = uint32(8*len(key.Pod) + network.Bits())
		binary.NativeEndian.PutUint64(key.Pod[:], uint64(pod))
		p.want.podNetworks[key] = true
		failure = worse(failure, p.podNetworks.put(key, coveringPlaces(networks, network)))
	}
	return failure
}

// coveringPlaces includes the wider networks, since the kernel finds only the longest match.
func coveringPlaces(networks map[netip.Prefix]uint32, network netip.Prefix) (places uint32) {
	if len(networks) > network.Bits() {
		for bits := range network.Bits() + 1 {
			places |= networks[netip.PrefixFrom(network.Addr(), bits).Masked()]
		}
		return places
	}
	for other, theirs := range networks {
		if other.Bits() <= network.Bits() && other.Contains(network.Addr()) {
			places |= theirs
		}
	}
	return places
}
