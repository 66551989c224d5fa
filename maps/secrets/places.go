package secrets

import (
	"fmt"
	"slices"
	"strings"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/internal/typed"
)

// Places says where in a request a placeholder is swapped. The zero value means Auth.
type Places struct {
	Auth     bool     // credential headers, and Basic credentials
	Header   bool     // any header but Host
	Headers  []string // these headers, in lower case
	URL      bool     // path and query
	Body     bool
	Login    bool // the password of a login to Redis or PostgreSQL
	Anywhere bool // any position of the TLS stream

	// A swap cannot escape a value, since that would change its length. With `url:raw` and
	// `body:raw` the user vouches that the value's bytes are right as they stand.
	RawURL, RawBody bool
}

var errTooManyHeaders = fmt.Errorf("more named headers than the limit of %d per secret: `header` allows any", MaxHeaders)

// ParsePlaces reads a list of auth, header, header:NAME, url, url:raw, body, body:raw, login and
// anywhere. An empty list means auth.
func ParsePlaces(list string) (Places, error) {
	var p Places
	for _, item := range typed.Items(list) {
		words := typed.Words(strings.ToLower(item), ":")
		// "header body" may be a header's name without its colon, so it must not allow every header.
		if i := slices.Index(words, "header"); i >= 0 && i < len(words)-1 {
			return Places{}, fmt.Errorf("place %s has a space in it: write header:NAME for one header, or put a comma between two places", typed.Quote(item))
		}
		for _, word := range words {
			if err := p.add(word); err != nil {
				return Places{}, err
			}
		}
	}
	slices.Sort(p.Headers)
	p.Auth = p.has(bpf.StatePlacePLACE_AUTH)
	return p, nil
}

func (p *Places) add(word string) error {
	switch word {
	case "auth":
		p.Auth = true
	case "header":
		p.Header = true
	case "url":
		p.URL = true
	case "url:raw":
		p.URL, p.RawURL = true, true
	case "body":
		p.Body = true
	case "body:raw":
		p.Body, p.RawBody = true, true
	case "login":
		p.Login = true
	case "anywhere":
		p.Anywhere = true
	default:
		name, ok := strings.CutPrefix(word, "header:")
		if !ok {
			return fmt.Errorf("unknown place %s: write auth, header, header:NAME, url, body, login or anywhere", typed.Quote(word))
		}
		if !slices.Contains(p.Headers, name) {
			p.Headers = append(p.Headers, name)
		}
		return p.check()
	}
	return nil
}

func (p Places) check() error {
	if len(p.Headers) > MaxHeaders {
		return errTooManyHeaders
	}
	for _, name := range p.Headers {
		switch {
		case name == "" || name != strings.ToLower(name) || typed.FirstOutside(name, "!#$%&'*+-.^_`|~") >= 0:
			return fmt.Errorf("%s is not a header's name: write one such as header:X-Api-Key", typed.Quote(name))
		case strings.Contains(name, "*"):
			return fmt.Errorf("header %s has a wildcard: list each header, or write `header` for any", typed.Quote(name))
		case len(name) > maxHeaderName:
			return fmt.Errorf("header %s has %d bytes, and the limit is %d", typed.Quote(name), len(name), maxHeaderName)
		case bpf.IsControlHeader(name):
			return fmt.Errorf("header %s decides how a request is read or answered, so it is never swapped: name another", typed.Quote(name))
		}
	}
	return nil
}

// Bits gives the places as the kernel has them.
func (p Places) Bits() bpf.StatePlace {
	var bits bpf.StatePlace
	set := func(on bool, bit bpf.StatePlace) {
		if on {
			bits |= bit
		}
	}
	set(p.Header, bpf.StatePlacePLACE_HEADER)
	set(len(p.Headers) > 0, bpf.StatePlacePLACE_NAMED_HEADER)
	set(p.URL, bpf.StatePlacePLACE_URL)
	set(p.Body, bpf.StatePlacePLACE_BODY)
	set(p.Login, bpf.StatePlacePLACE_LOGIN)
	set(p.Anywhere, bpf.StatePlacePLACE_ANYWHERE)
	set(p.Auth || bits == 0, bpf.StatePlacePLACE_AUTH)
	return bits
}

const headerPlaces = bpf.StatePlacePLACE_AUTH | bpf.StatePlacePLACE_HEADER | bpf.StatePlacePLACE_NAMED_HEADER

func (p Places) has(bits bpf.StatePlace) bool { return p.Bits()&bits != 0 }

// AnyHeader reports whether some header is among the places.
func (p Places) AnyHeader() bool { return p.has(headerPlaces | bpf.StatePlacePLACE_ANYWHERE) }

// OnlyHeaders reports whether a value may be shorter than its placeholder: only a header has room for filling.
func (p Places) OnlyHeaders() bool { return !p.has(^headerPlaces) }

// List gives the places in the form that ParsePlaces reads.
func (p Places) List() []string {
	var list []string
	add := func(on bool, word string) {
		if on {
			list = append(list, word)
		}
	}
	add(p.has(bpf.StatePlacePLACE_AUTH), "auth")
	add(p.Header, "header")
	for _, name := range p.Headers {
		list = append(list, "header:"+name)
	}
	add(p.URL && !p.RawURL, "url")
	add(p.URL && p.RawURL, "url:raw")
	add(p.Body && !p.RawBody, "body")
	add(p.Body && p.RawBody, "body:raw")
	add(p.Login, "login")
	add(p.Anywhere, "anywhere")
	return list
}

// String joins List with commas.
func (p Places) String() string { return strings.Join(p.List(), ",") }

// MarshalText is String.
func (p Places) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText is ParsePlaces.
func (p *Places) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePlaces(string(text))
	return err
}
