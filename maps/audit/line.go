package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
)

// The kinds of line.
const (
	Swap    = "swap"
	Refusal = "refusal"
	Masking = "masking"
	Gap     = "gap"
)

// Line is one line of the record. Other people's queries use its names.
type Line struct {
	Time    time.Time  `json:"time"`
	Kind    string     `json:"audit"` // no line of a log has this key
	Reason  string     `json:"reason"`
	Node    string     `json:"node,omitempty"`
	Pod     string     `json:"pod,omitempty"`
	Secret  string     `json:"secret,omitempty"`
	Host    string     `json:"host,omitempty"`
	Address netip.Addr `json:"address,omitzero"`
	Port    uint16     `json:"port,omitempty"`
	Method  string     `json:"method,omitempty"`
	Path    string     `json:"path,omitempty"`
	Place   string     `json:"place,omitempty"`
	Count   uint64     `json:"count"`
	Last    time.Time  `json:"last,omitzero"`
}

func linesOf(batch maps.Batch, node string) []Line {
	var lines []Line
	for _, e := range batch.Events {
		lines = append(lines, Line{
			Time: e.Time.UTC(), Kind: kindOf(e.Reason), Reason: e.Reason.String(), Node: node,
			Pod: printable(e.PodName), Secret: printable(e.Secret), Host: printable(e.Host), Address: e.Addr, Port: e.Port,
			Method: printable(e.Method), Path: printable(e.Path), Place: e.Place, Count: e.Count, Last: e.Last.UTC(),
		})
	}
	for _, g := range batch.Gaps {
		lines = append(lines, Line{
			Time: g.Time.UTC(), Kind: Gap, Reason: string(g.Cause), Node: node, Pod: printable(g.PodName), Count: g.Count, Last: g.Last.UTC(),
		})
	}
	slices.SortStableFunc(lines, func(a, b Line) int { return a.Time.Compare(b.Time) })
	return lines
}

func kindOf(reason maps.Reason) string {
	switch bpf.StateReason(reason) {
	case bpf.StateReasonREASON_SWAPPED:
		return Swap
	case bpf.StateReasonREASON_MASKED:
		return Masking
	}
	return Refusal
}

// printable writes as a URL would what a terminal could act on, and what JSON cannot hold.
func printable(text string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && r != utf8.RuneError {
			safe.WriteRune(r)
		} else {
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&safe, "%%%02X", b)
			}
		}
		text = text[size:]
	}
	return safe.String()
}

func (l Line) encode() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(l)
	return text.Bytes(), err
}
