package maps

import (
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"getkloak.io/kloak/bpf"
)

// Event is one decision of the programs, or several equal ones. Host, Method and Path are as the
// pod sent them: escape them for a terminal.
type Event struct {
	Time    time.Time  `json:"time"`
	Reason  Reason     `json:"reason"`
	Pod     PodID      `json:"podID"`
	PodName string     `json:"pod,omitempty"`
	Secret  string     `json:"secret,omitempty"`
	Host    string     `json:"host,omitempty"`
	Addr    netip.Addr `json:"address,omitzero"`
	Port    uint16     `json:"port,omitempty"`
	// A path has no query, "{placeholder}" for each of those, and "..." where it was cut short.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	// Place is where the placeholder or the value was, such as "auth" or "response".
	Place string `json:"place,omitempty"`
	// Count is how many events a watcher's or the record's event stands for. If that is more than
	// one, they came between Time and Last.
	Count uint64    `json:"count,omitempty"`
	Last  time.Time `json:"last,omitzero"`
}

// Request gives the method and path in quotes, safe for a terminal, or "" if there are none.
func (e *Event) Request() string {
	if e.Method == "" && e.Path == "" {
		return ""
	}
	return strconv.QuoteToASCII(e.Method + " " + e.Path)
}

// placeName gives the narrowest of the places that allow a swap somewhere.
func placeName(places bpf.StatePlace) string {
	switch {
	case places&bpf.StatePlacePLACE_RESPONSE != 0:
		return "response"
	case places&bpf.StatePlacePLACE_AUTH != 0:
		return "auth"
	case places&(bpf.StatePlacePLACE_HEADER|bpf.StatePlacePLACE_NAMED_HEADER) != 0:
		return "header"
	case places&bpf.StatePlacePLACE_URL != 0:
		return "url"
	case places&bpf.StatePlacePLACE_BODY != 0:
		return "body"
	case places&bpf.StatePlacePLACE_LOGIN != 0:
		return "login"
	case places&bpf.StatePlacePLACE_ANYWHERE != 0:
		return "anywhere"
	}
	return ""
}

// The programs write zeros over a placeholder's tag. The rest of it follows.
var hiddenPlaceholder = regexp.MustCompile("\x00[\x00" + bpf.PlaceholderLetters + "]*")

// shownPath leaves out the authority of a target in absolute form, which may have a login.
func shownPath(target string) string {
	if _, rest, isAbsolute := strings.Cut(target, "://"); isAbsolute && target[0] != '/' {
		target = rest[strings.IndexByte(rest+"/", '/'):]
	}
	return hiddenPlaceholder.ReplaceAllLiteralString(target, "{placeholder}")
}

func unnamedEvent(raw *bpf.StateRequestEvent) Event {
	request := &raw.Request
	event := Event{
		Time: wallTime(raw.Event.Time), Reason: Reason(raw.Event.Reason), Pod: PodID(raw.Event.Pod),
		Host: zeroPadded(raw.Event.Host.Text[:]), Port: raw.Event.Port,
		Method: zeroPadded(request.Method.Text[:]), Path: shownPath(string(first(request.Path[:], request.PathLength))),
		Place: placeName(bpf.StatePlace(request.Place)),
	}
	if addr := netip.AddrFrom16(raw.Event.Addr.Bytes); !addr.IsUnspecified() {
		event.Addr = addr.Unmap()
	}
	if request.IsCut != 0 {
		event.Path += "..."
	}
	return event
}

func (s *State) event(raw *bpf.StateEvent) Event {
	return s.requestEvent(&bpf.StateRequestEvent{Event: *raw})
}

func (s *State) requestEvent(raw *bpf.StateRequestEvent) Event {
	event := unnamedEvent(raw)
	// Either may be gone by now, and then goes unnamed.
	var pod bpf.StatePod
	if s.Map(bpf.StateMapPods).Lookup(raw.Event.Pod, &pod) == nil {
		event.PodName = zeroPadded(pod.Name[:])
	}
	var secret bpf.StateSecret
	if raw.Event.Secret != 0 && s.Map(bpf.StateMapSecrets).Lookup(raw.Event.Secret, &secret) == nil {
		event.Secret = zeroPadded(secret.Name[:])
	}
	return event
}
