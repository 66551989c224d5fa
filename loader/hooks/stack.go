package hooks

import (
	"slices"

	"getkloak.io/kloak/bpf"
)

// hooksMax bounds the probes for one stack. Real ones have up to about 20.
const hooksMax = 64

// add puts a hook on each of the functions that start at these addresses, and tells if there is any.
func (s *Stack) add(f *image, kind bpf.KeysHookKind, name string, starts ...uint64) (added bool) {
	for _, start := range starts {
		code := f.code(start)
		if len(code) == 0 || len(s.Hooks) == hooksMax {
			continue
		}
		skip := f.arch.cheapestProbe(code, kind)
		hook := Hook{Function: name, Kind: kind, Offset: f.offset(start) + uint64(skip)}
		copy(hook.Code[:], code[skip:])
		if !slices.ContainsFunc(s.Hooks, func(h Hook) bool { return h.Offset == hook.Offset }) {
			s.Hooks = append(s.Hooks, hook)
		}
		added = true
	}
	return added
}

// noteVersions says which versions of TLS the hooks that were found leave out.
func (s *Stack) noteVersions(tls13, tls12 bool) *Stack {
	switch {
	case !tls13 && !tls12:
		s.Note = "its key functions were not found; a build that keeps its symbols may have them"
	case !tls13:
		s.Note = "only TLS 1.2 is covered: the key function of TLS 1.3 was not found"
	case !tls12:
		s.Note = "only TLS 1.3 is covered: the key function of TLS 1.2 was not found"
	}
	return s
}
