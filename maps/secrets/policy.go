package secrets

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/internal/typed"
)

// Policy says where a value may go.
type Policy struct {
	Hosts []HostRule
	Ports []uint16 // none allows any port
	In    Places
	Allow []AllowRule // none allows any request
	Mask  Mask
	// KeepPrefix is a public start of the value, which the placeholder starts with too.
	KeepPrefix string
	// MaxLength is the length of a new placeholder, with its prefix. With 0 it is the value's.
	MaxLength int
}

// Bits gives the places, the mask and whether there are rules, as the kernel has them.
func (p Policy) Bits() bpf.StatePlace {
	bits := p.In.Bits() | p.Mask.bits()
	if len(p.Allow) > 0 {
		bits |= bpf.StatePlacePLACE_RULED
	}
	return bits
}

// ParseMaxLength reads a policy's MaxLength.
func ParseMaxLength(text string) (int, error) {
	length, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || length < MinValueSize || length > MaxRoomySize {
		return 0, fmt.Errorf("write the most bytes that the value will have, as a number from %d to %d", MinValueSize, MaxRoomySize)
	}
	return length, nil
}

// Check refuses a policy that the parsers would not have made.
func (p Policy) Check() error {
	switch {
	case len(p.Hosts) == 0 || slices.Contains(p.Hosts, HostRule{}):
		return errNoHosts
	case len(p.Hosts) > MaxHosts:
		return errTooManyHosts
	case len(p.Ports) > MaxPorts:
		return errTooManyPorts
	case slices.Contains(p.Ports, 0):
		return errors.New("port 0 is out of range: a port is from 1 to 65535")
	}
	return cmp.Or(p.In.check(), checkAllow(p.Allow))
}

// CheckValue says why a value cannot be swapped under a policy. Its errors hold no byte of the
// value, and none of the prefix, which may be the value pasted by mistake.
func CheckValue(v Value, p Policy) error {
	text, _ := CutNewline(v.whole())
	switch {
	case len(text) < MinValueSize:
		return fmt.Errorf("the value has %d bytes, and the least is %d: a shorter placeholder could not be told from other text", len(text), MinValueSize)
	case len(text) > MaxValueSize:
		return fmt.Errorf("the value has %d bytes, and the limit is %d (16 KiB)", len(text), MaxValueSize)
	case len(p.Allow) > 0 && p.In.Login:
		return errors.New("a login has no method or path, so no rule could allow it: give rules only to values that are sent in HTTP requests, in a Secret with getkloak.io/allow.KEY")
	case p.MaxLength > 0 && !p.In.OnlyHeaders():
		return errors.New("only a header can carry a value that is shorter than its placeholder: remove the maximum length, or allow only the places auth and header")
	case p.MaxLength > 0 && len(text) > p.MaxLength:
		return fmt.Errorf("the value has %d bytes, and its maximum length is %d: raise that", len(text), p.MaxLength)
	case strings.ContainsFunc(p.KeepPrefix, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("the kept prefix may have only printable ASCII characters: shorten it")
	case !strings.HasPrefix(text, p.KeepPrefix):
		return errors.New("the value does not start with the kept prefix: correct the prefix, or remove it")
	case len(text)-len(p.KeepPrefix) < MinValueSize:
		return fmt.Errorf("the kept prefix leaves %d bytes of the value, and a placeholder needs %d random letters: shorten the prefix",
			len(text)-len(p.KeepPrefix), MinValueSize)
	}
	return checkCharacters(Letters(text, p), p.In)
}

// A client escapes the placeholder, which needs none, so the server reads the value unescaped.
func checkCharacters(text string, in Places) error {
	const (
		plainInURL  = "-._~:@!$'()*,="          // in both a path segment and a query's value
		plainInBody = "-._~:@!$'()*,=/?#[]{}|^" // in a form's value, a JSON string and XML text
	)
	control := strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
	switch {
	case control && (in.has(headerPlaces) || in.URL):
		return errors.New("the value has a CR, LF, NUL or other control character inside, which no header or URL can carry: " +
			"remove it, or allow only the place body:raw or anywhere")
	case in.URL && strings.ContainsAny(text, " \t"):
		return errors.New("the value has a space, which no URL can carry: store it percent-encoded, and write the place as url:raw")
	case in.URL && !in.RawURL && typed.FirstOutside(text, plainInURL) >= 0:
		return errors.New(`the value has a character that changes meaning in a URL, such as + / & % ? # or ", and a swap cannot escape it: ` +
			"send it in a header, or store it percent-encoded and write the place as url:raw")
	case in.Body && !in.RawBody && typed.FirstOutside(text, plainInBody) >= 0:
		return errors.New(`the value has a character that changes meaning in a form, JSON or XML body, such as + & % " \ < or a space, and a swap cannot escape it: ` +
			"store it as the body must carry it, and write the place as body:raw")
	}
	return nil
}
