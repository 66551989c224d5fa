package maps

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/bpf"
)

// addRules writes the union of a pod's host rules. Those that the pod has already are kept even
// when a new one finds no room.
func (p *pass) addRules(pod PodID, entries []bound) error {
	names, networks := map[uint64]uint32{}, map[netip.Prefix]uint32{}
	for _, id := range p.proxyRules {
		names[id] = 0
	}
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
		failure = worse(failure, widen(p.podRules, p.want.podRules, key, places))
	}
	for network := range networks {
		key := bpf.StatePodNetworkKey{Addr: network.Addr().As16()}
		key.PrefixLength = uint32(8*len(key.Pod) + network.Bits())
		binary.NativeEndian.PutUint64(key.Pod[:], uint64(pod))
		failure = worse(failure, widen(p.podNetworks, p.want.podNetworks, key, coveringPlaces(networks, network)))
	}
	return failure
}

// widen adds places to a rule and takes none away, so that a place which moves from one rule to
// another is never missing from both. For a new network, the lookup finds the one that it will hide.
func widen[K comparable](t *table[K, uint32], want map[K]uint32, key K, places uint32) error {
	want[key] = places
	if have, ok := t.have[key]; ok && have == places {
		return nil
	}
	var old uint32
	if err := t.state.Map(t.name).Lookup(bytesOf(&key), &old); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return fmt.Errorf("read map %s: %w", t.name, err)
	}
	return t.put(key, places|old)
}

// narrow leaves exactly the wanted rules and places, once all have been widened.
func narrow[K comparable](t *table[K, uint32], want map[K]uint32) error {
	for key, have := range t.have {
		if places, ok := want[key]; ok && places != have {
			if err := t.put(key, places); err != nil {
				return err
			}
		}
	}
	return t.prune(in(want))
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
