package maps

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"

	"getkloak.io/kloak/bpf"
)

func (p *pass) admitPods(pods []Pod) []*Pod {
	var admitted []*Pod
	ids, veths := map[PodID]*Pod{}, map[int]*Pod{}
	for i := range pods {
		pod := &pods[i]
		own := pod.Veths()
		switch shared := slices.IndexFunc(own, func(veth int) bool { return veths[veth] != nil }); {
		case pod.ID == 0:
			p.refuse(pod, "", errors.New("its network namespace is not known"))
		case ids[pod.ID] != nil:
			p.refuse(pod, "", fmt.Errorf("it shares its network namespace with pod %s", ids[pod.ID].Name))
		case shared >= 0:
			p.refuse(pod, "", fmt.Errorf("it shares interface %d with pod %s", own[shared], veths[own[shared]].Name))
		case len(pod.Addresses) > MaxPodAddresses:
			p.refuse(pod, "", fmt.Errorf("it has %d addresses, and the limit is %d", len(pod.Addresses), MaxPodAddresses))
		default:
			ids[pod.ID] = pod
			for _, veth := range own {
				veths[veth] = pod
			}
			admitted = append(admitted, pod)
		}
	}
	return admitted
}

// boundEntries gives the pod's secrets that can be bound, in the order of their tags.
func (p *pass) boundEntries(pod *Pod) []*entry {
	var entries []*entry
	byTag := make(map[uint64]*entry, len(pod.Secrets))
	for _, name := range pod.Secrets {
		id, declared := p.ids[name]
		switch e := p.entries[name]; {
		case !declared:
			p.refuse(pod, name, errors.New("there is no such secret"))
		case id == 0 || byTag[e.tag] == e:
		case byTag[e.tag] != nil:
			p.refuse(pod, name, fmt.Errorf("its placeholder starts with the same %d letters as that of %s: give it a new placeholder", tagSize, byTag[e.tag].Name))
		case len(entries) == MaxSecretsPerPod:
			p.refuse(pod, name, fmt.Errorf("the pod is at its limit of %d values: give it fewer", MaxSecretsPerPod))
		default:
			byTag[e.tag] = e
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.tag, b.tag) })
	return entries
}

func (p *pass) addPod(pod *Pod) error {
	if !p.podStates[pod.ID] {
		if err := write(p.state, bpf.StateMapPodStates, "pods", pod.ID, bpf.StatePodState{}); err != nil {
			return p.refuseIfFull(pod, "", err)
		}
		p.podStates[pod.ID] = true
	}
	p.want.pods[pod.ID] = true

	entries, err := p.withEarlier(pod, p.boundEntries(pod))
	if err != nil {
		return err
	}
	if err := p.refuseIfFull(pod, "", p.addRules(pod.ID, entries)); err != nil {
		return err
	}
	record := podRecord(pod)
	record.Bound = cmp.Or(p.pods.have[pod.ID].Bound, uint64(sinceBoot()))
	if err := p.bind(pod, entries, &record); err != nil {
		return err
	}
	if err := p.pods.put(pod.ID, record); err != nil {
		return p.refuseIfFull(pod, "", err)
	}
	for _, veth := range pod.Veths() {
		p.want.veths[uint32(veth)] = true
		if err := p.giveVeth(uint32(veth), pod.ID); err != nil {
			return p.refuseIfFull(pod, "", err)
		}
	}
	return nil
}

// giveVeth takes an interface from any pod that had its index before. The kernel stays with the
// pod that it last found there, for as long as that one's record agrees.
func (p *pass) giveVeth(veth uint32, to PodID) error {
	former := p.veths.have[veth]
	if record := p.pods.have[former]; former != to && record.Veth == veth {
		record.Veth = 0
		if err := p.pods.put(former, record); err != nil {
			return err
		}
	}
	return p.veths.put(veth, to)
}

func podRecord(pod *Pod) bpf.StatePod {
	record := bpf.StatePod{Veth: uint32(pod.Veth), AddressCount: uint32(len(pod.Addresses))}
	if pod.NoVirtualIP {
		record.Flags |= uint32(bpf.StatePodFlagPOD_NO_VIRTUAL_IP)
	}
	for i, addr := range pod.Addresses {
		record.Addresses[i].Bytes = addr.As16()
	}
	copy(record.Name[:len(record.Name)-1], pod.Name)
	copy(record.Uid[:len(record.Uid)-1], pod.UID)
	return record
}

// bind writes the pod's bindings, and fills in the tags and the generation that go with them.
func (p *pass) bind(pod *Pod, entries []bound, record *bpf.StatePod) error {
	old := p.pods.have[pod.ID]
	sum, changed := fnv.New64a(), false
	for _, e := range entries {
		key, binding := bpf.StateBindingKey{Pod: uint64(pod.ID), Tag: e.tag}, bpf.StateBinding{Secret: e.id}
		differs := p.bindings.have[key] != binding
		// How much an earlier placeholder is used decides whether it stays, so its count goes on.
		if err := p.bindings.putAs(key, binding, bpf.StateBinding{Secret: e.id, Swaps: e.swaps}); err != nil {
			if err := p.refuseIfFull(pod, e.Name, err); err != nil {
				return err
			}
			continue
		}
		changed = changed || differs
		p.want.bindings[key] = true
		record.Tags[record.TagCount] = e.tag
		record.TagCount++
		sum.Write(bytesOf(&binding.Secret))
	}
	// A revoked binding goes before the generation moves, or a connection could keep it.
	for _, tag := range first(old.Tags[:], old.TagCount) {
		if key := (bpf.StateBindingKey{Pod: uint64(pod.ID), Tag: tag}); !p.want.bindings[key] {
			if err := errors.Join(p.bindings.remove(key), p.state.remove(bpf.StateMapBindingUses, key)); err != nil {
				return err
			}
		}
	}
	// The high bits are a hash of the bindings, which shows whether a killed Sync got this far.
	// The low bits count, so that bindings which come back do not bring their generation back.
	const countBits = 16
	record.Generation = old.Generation
	if hash := sum.Sum64() >> countBits; changed || old.Generation>>countBits != hash {
		record.Generation = hash<<countBits | (old.Generation+1)%(1<<countBits)
	}
	return nil
}
