package maps

import (
	"net/netip"
	"strconv"
	"time"

	"getkloak.io/kloak/bpf"
)

// Event is one decision of the programs. Host, Method and Path are as the pod sent them: escape
// them for a terminal.
type Event struct {
	Time    time.Time  `json:"time"`
	Reason  Reason     `json:"reason"`
	Pod     PodID      `json:"podID"`
	PodName string     `json:"pod,omitempty"`
	Secret  string     `json:"secret,omitempty"`
	Host    string     `json:"host,omitempty"`
	Addr    netip.Addr `json:"address,omitzero"`
	Port    uint16     `json:"port,omitempty"`
	// Method and Path are of a request that a secret's rules refused. A path has no query, and
	// ends in "..." where it was cut short.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
}

// Request gives the method and path in quotes, safe for a terminal, or "" if there are none.
func (e *Event) Request() string {
	if e.Method == "" && e.Path == "" {
		return ""
	}
	return strconv.QuoteToASCII(e.Method + " " + e.Path)
}

// requestEvent also takes a plain event, with zeros after it.
func (s *State) requestEvent(raw *bpf.StateRequestEvent) Event {
	var plain bpf.StateEvent
	copy(bytesOf(&plain), bytesOf(raw))
	event := s.event(&plain)
	event.Method, event.Path = zeroPadded(raw.Method.Text[:]), string(first(raw.Path[:], raw.PathLength))
	if int(raw.PathLength) > len(raw.Path) {
		event.Path += "..."
	}
	return event
}

func (s *State) event(raw *bpf.StateEvent) Event {
	event := Event{
		Time: wallTime(raw.Time), Reason: Reason(raw.Reason), Pod: PodID(raw.Pod),
		Host: zeroPadded(raw.Host.Text[:]), Port: raw.Port,
	}
	if addr := netip.AddrFrom16(raw.Addr.Bytes); !addr.IsUnspecified() {
		event.Addr = addr.Unmap()
	}
	// Either may be gone by now, and then goes unnamed.
	var pod bpf.StatePod
	if s.Map(bpf.StateMapPods).Lookup(raw.Pod, &pod) == nil {
		event.PodName = zeroPadded(pod.Name[:])
	}
	var secret bpf.StateSecret
	if raw.Secret != 0 && s.Map(bpf.StateMapSecrets).Lookup(raw.Secret, &secret) == nil {
		event.Secret = zeroPadded(secret.Name[:])
	}
	return event
}
