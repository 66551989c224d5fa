package maps

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"getkloak.io/kloak/bpf"
)

// PodInfo is what the kernel knows of a pod.
type PodInfo struct {
	Network
	Name        string           `json:"name"`
	UID         string           `json:"uid,omitempty"`
	NoVirtualIP bool             `json:"noVirtualIP"`
	Bindings    []Binding        `json:"bindings"`
	Connections int64            `json:"connections"` // followed now
	Counts      map[Reason]Count `json:"counts"`      // only those above zero
	LastRefusal *Event           `json:"lastRefusal,omitempty"`
	// LastRefusedRequest is the last that a secret's rules refused, whatever has come since.
	LastRefusedRequest *Event `json:"lastRefusedRequest,omitempty"`
	LastMasking        *Event `json:"lastMasking,omitempty"`
	// Sightings are the last few faults of connections and lookups, and the last few names that
	// none of the pod's secrets has. The latest comes first.
	Sightings []Sighting `json:"sightings,omitempty"`
	// Resolved has the addresses that trusted servers have given for the secrets' hosts.
	Resolved map[string][]netip.Addr `json:"-"`
}

// Last gives the pod's last event of a reason, or nil if another has taken its place.
func (pod *PodInfo) Last(reason Reason) *Event {
	for _, event := range []*Event{pod.LastRefusal, pod.LastRefusedRequest, pod.LastMasking} {
		if event != nil && event.Reason == reason {
			return event
		}
	}
	return nil
}

// Binding is one secret of a pod, with all its placeholders. Its counts start again when the value or the policy changes.
type Binding struct {
	Secret string `json:"secret"`
	Swaps  uint64 `json:"swaps"`
	// FirstSwap and LastSwap leave out a swap that followed a refusal in the same request.
	FirstSwap time.Time `json:"firstSwap,omitzero"`
	LastSwap  time.Time `json:"lastSwap,omitzero"`
	// Refusal is the last. It is outdated if the value or the policy has changed since.
	Refusal           *Sighting `json:"refusal,omitempty"`
	RefusalIsOutdated bool      `json:"refusalIsOutdated,omitempty"`
}

// Count is how often a reason was counted, and when last.
type Count struct {
	Count uint64    `json:"count"`
	Last  time.Time `json:"last"`
}

// Pods lists the pods by name.
func (s *State) Pods() ([]PodInfo, error) {
	pods := map[PodID]*PodInfo{}
	secrets := map[uint64]string{}
	uses := map[bpf.StateBindingKey]bpf.StateBindingUse{}
	err := errors.Join(
		scan(s, bpf.StateMapPods, func(id *PodID, record *bpf.StatePod) { pods[*id] = podInfo(*id, record) }),
		scan(s, bpf.StateMapVeths, func(veth *uint32, id *PodID) {
			if pod := pods[*id]; pod != nil && int(*veth) != pod.Veth {
				pod.OtherVeths = append(pod.OtherVeths, int(*veth))
			}
		}),
		scan(s, bpf.StateMapPodStates, func(id *PodID, state *bpf.StatePodState) {
			if pod := pods[*id]; pod != nil {
				s.addCounts(pod, state)
			}
		}),
		scanIfPinned(s, bpf.StateMapRefusedRequests, func(id *PodID, raw *bpf.StateRequestEvent) {
			if pod := pods[*id]; pod != nil {
				pod.addRefusedRequest(s.requestEvent(raw))
			}
		}),
		scanIfPinned(s, bpf.StateMapMaskings, func(id *PodID, raw *bpf.StateEvent) {
			if pod := pods[*id]; pod != nil {
				pod.LastMasking = new(s.event(raw))
			}
		}),
		s.addResolved(pods),
		// Before the uses, so that a swap which follows a sighting at once is read with it.
		s.addSightings(pods),
		scanIfPinned(s, bpf.StateMapBindingUses, func(key *bpf.StateBindingKey, use *bpf.StateBindingUse) { uses[*key] = *use }),
		scan(s, bpf.StateMapSecrets, func(id *uint64, record *bpf.StateSecret) { secrets[*id] = zeroPadded(record.Name[:]) }),
		scan(s, bpf.StateMapBindings, func(key *bpf.StateBindingKey, b *bpf.StateBinding) {
			if pod := pods[PodID(key.Pod)]; pod != nil && in(secrets)(b.Secret) {
				pod.binding(secrets[b.Secret]).add(b, uses[*key])
			}
		}),
	)
	if err != nil {
		return nil, err
	}
	list := make([]PodInfo, 0, len(pods))
	for _, pod := range pods {
		slices.Sort(pod.OtherVeths)
		slices.SortFunc(pod.Bindings, func(a, b Binding) int { return cmp.Compare(a.Secret, b.Secret) })
		list = append(list, *pod)
	}
	slices.SortFunc(list, func(a, b PodInfo) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return list, nil
}

func podInfo(id PodID, record *bpf.StatePod) *PodInfo {
	pod := &PodInfo{
		Network:     Network{ID: id, Veth: int(record.Veth), Addresses: []netip.Addr{}},
		Name:        zeroPadded(record.Name[:]),
		UID:         zeroPadded(record.Uid[:]),
		NoVirtualIP: record.Flags&uint32(bpf.StatePodFlagPOD_NO_VIRTUAL_IP) != 0,
		Bindings:    []Binding{},
		Counts:      map[Reason]Count{},
	}
	for _, addr := range first(record.Addresses[:], record.AddressCount) {
		pod.Addresses = append(pod.Addresses, netip.AddrFrom16(addr.Bytes).Unmap())
	}
	return pod
}

// binding adds the secret's if there is none.
func (pod *PodInfo) binding(secret string) *Binding {
	i := slices.IndexFunc(pod.Bindings, func(b Binding) bool { return b.Secret == secret })
	if i < 0 {
		i, pod.Bindings = len(pod.Bindings), append(pod.Bindings, Binding{Secret: secret})
	}
	return &pod.Bindings[i]
}

func (s *State) addCounts(pod *PodInfo, state *bpf.StatePodState) {
	pod.Connections = state.Connections
	for reason, count := range state.Counts {
		if count > 0 {
			pod.Counts[Reason(reason)] = Count{Count: count, Last: wallTime(state.LastCounted[reason])}
		}
	}
	if state.LastRefusal.Time != 0 {
		pod.LastRefusal = new(s.event(&state.LastRefusal))
	}
}

// addRefusedRequest also completes the last refusal, which has no room for a method and a path.
func (pod *PodInfo) addRefusedRequest(event Event) {
	pod.LastRefusedRequest = &event
	if pod.LastRefusal != nil && pod.LastRefusal.Reason == event.Reason {
		pod.LastRefusal = &event
	}
}

// first gives the used part of an array that was read from the kernel.
func first[T any](array []T, count uint32) []T { return array[:min(int(count), len(array))] }
