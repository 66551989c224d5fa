package maps

import (
	"net/netip"
	"slices"
	"time"

	"getkloak.io/kloak/bpf"
)

// Sighting is something that the programs saw a pod do, once or more. Host is as the pod sent it:
// escape it for a terminal.
type Sighting struct {
	What  string     `json:"what"` // a reason's name, or a sign
	Host  string     `json:"host,omitempty"`
	Addr  netip.Addr `json:"address,omitzero"`
	Port  uint16     `json:"port,omitempty"`
	First time.Time  `json:"first"`
	Last  time.Time  `json:"last"`
}

// Signs are seen and not counted.
const (
	SignOtherName          = "other_name"      // one that none of the pod's secrets has
	SignUnresolvedHost     = "unresolved_host" // a secret's host, at an address that DNS did not give
	SignNoSuchHost         = "no_such_host"
	SignUnboundPlaceholder = "unbound_placeholder"
	SignSigV4              = "sigv4"
	SignHashedLogin        = "hashed_login"
)

var signNames = map[bpf.StateSign]string{
	bpf.StateSignSIGN_OTHER_NAME: SignOtherName, bpf.StateSignSIGN_UNFOLLOWED_HELLO: SignUnresolvedHost,
	bpf.StateSignSIGN_NO_SUCH_HOST: SignNoSuchHost, bpf.StateSignSIGN_UNBOUND_PLACEHOLDER: SignUnboundPlaceholder,
	bpf.StateSignSIGN_SIGV4: SignSigV4, bpf.StateSignSIGN_HASHED_LOGIN: SignHashedLogin,
}

func sighting(raw *bpf.StateSighting) Sighting {
	s := Sighting{
		What: signNames[bpf.StateSign(raw.What)], Host: zeroPadded(raw.Host.Text[:]), Port: raw.Port,
		First: wallTime(raw.First), Last: wallTime(raw.Last),
	}
	if s.What == "" {
		s.What = Reason(raw.What).String()
	}
	// The kernel fills an entry without a lock.
	if s.First.IsZero() {
		s.First = s.Last
	}
	if addr := netip.AddrFrom16(raw.Addr.Bytes); !addr.IsUnspecified() {
		s.Addr = addr.Unmap()
	}
	return s
}

func (s *State) addSightings(pods map[PodID]*PodInfo) error {
	return scanIfPinned(s, bpf.StateMapSightings, func(key *bpf.StateSightingKey, list *bpf.StateSightingList) {
		pod := pods[PodID(key.Pod)]
		if pod == nil {
			return
		}
		for i := range list.Entries {
			if raw := &list.Entries[i]; raw.Last != 0 {
				pod.Sightings = append(pod.Sightings, sighting(raw))
			}
		}
		slices.SortFunc(pod.Sightings, func(a, b Sighting) int { return b.Last.Compare(a.Last) })
	})
}

func (s *State) addResolved(pods map[PodID]*PodInfo) error {
	return scanIfPinned(s, bpf.NamesMapPodHosts, func(key *bpf.NamesPodHostKey, host *bpf.NamesPodHost) {
		pod, name := pods[PodID(key.Pod)], zeroPadded(host.Name.Text[:])
		if pod == nil {
			return
		}
		if pod.Resolved == nil {
			pod.Resolved = map[string][]netip.Addr{}
		}
		for _, addr := range first(host.Addresses.List[:], uint32(host.Addresses.Count)) {
			pod.Resolved[name] = append(pod.Resolved[name], netip.AddrFrom16(addr.Bytes).Unmap())
		}
	})
}

// add takes in one of the secret's placeholders.
func (b *Binding) add(raw *bpf.StateBinding, use bpf.StateBindingUse) {
	b.Swaps += raw.Swaps
	if at := wallTime(use.FirstSwap); !at.IsZero() && (b.FirstSwap.IsZero() || at.Before(b.FirstSwap)) {
		b.FirstSwap = at
	}
	if at := wallTime(use.LastSwap); at.After(b.LastSwap) {
		b.LastSwap = at
	}
	if refusal := sighting(&use.Refusal); !refusal.Last.IsZero() && (b.Refusal == nil || refusal.Last.After(b.Refusal.Last)) {
		b.Refusal, b.RefusalIsOutdated = &refusal, use.Secret != raw.Secret
	}
}
