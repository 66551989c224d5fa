package secrets

import (
	"fmt"
	"slices"
	"strings"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/internal/typed"
)

// Mask says how much of a response is searched for the value.
type Mask uint8

const (
	// MaskStart searches the head, 64 KiB of an error's body, and 4 KiB of any other.
	MaskStart Mask = iota
	// MaskAll searches everything.
	MaskAll
	// MaskOff searches nothing.
	MaskOff
)

var maskNames = []string{MaskStart: "start", MaskAll: "all", MaskOff: "off"}

// ParseMask reads start, all or off. An empty text means start.
func ParseMask(text string) (Mask, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if i := slices.Index(maskNames, word); i >= 0 || word == "" {
		return Mask(max(i, 0)), nil
	}
	return 0, fmt.Errorf("unknown mask %s: write start, all or off", typed.Quote(word))
}

// MaskOf reads the bits that Policy.Bits has set.
func MaskOf(bits bpf.StatePlace) Mask {
	switch {
	case bits&bpf.StatePlacePLACE_WHOLE_RESPONSE != 0:
		return MaskAll
	case bits&bpf.StatePlacePLACE_RESPONSE != 0:
		return MaskStart
	}
	return MaskOff
}

func (m Mask) bits() bpf.StatePlace {
	switch m {
	case MaskOff:
		return 0
	case MaskAll:
		return bpf.StatePlacePLACE_RESPONSE | bpf.StatePlacePLACE_WHOLE_RESPONSE
	}
	return bpf.StatePlacePLACE_RESPONSE
}

func (m Mask) String() string { return maskNames[m] }

// MarshalText is String.
func (m Mask) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText is ParseMask.
func (m *Mask) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMask(string(text))
	return err
}
