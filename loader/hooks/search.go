package hooks

import (
	"bytes"
	"debug/elf"
	"math"
	"slices"
)

const (
	matchesMax    = 16  // copies of one string
	referencesMax = 256 // to one set of addresses
)

// find gives the addresses of a string among the file's constants.
func (f *image) find(s string) (addresses []uint64) {
	for _, r := range f.constants {
		for from := 0; len(addresses) < matchesMax; from++ {
			i := bytes.Index(r.data[from:], []byte(s))
			if i < 0 {
				break
			}
			from += i
			addresses = append(addresses, r.address+uint64(from))
		}
	}
	return addresses
}

func (f *image) has(s string) bool {
	return slices.ContainsFunc(f.constants, func(r region) bool { return bytes.Contains(r.data, []byte(s)) })
}

// findWhole gives the addresses of the C strings that have s in them.
func (f *image) findWhole(s string) []uint64 {
	addresses := f.find(s)
	for i := range addresses {
		for range 1024 {
			if before := f.at(addresses[i] - 1); len(before) == 0 || before[0] < ' ' || before[0] > '~' {
				break
			}
			addresses[i]--
		}
	}
	return addresses
}

// references gives the instructions that seem to load one of the addresses.
func (f *image) references(addresses []uint64) (places []uint64) {
	for _, s := range f.segments {
		if s.flags&elf.PF_X != 0 {
			places = append(places, f.referencesIn(s, addresses)...)
		}
	}
	return places[:min(len(places), referencesMax)]
}

func (f *image) referencesIn(code region, addresses []uint64) (places []uint64) {
	if len(addresses) == 0 {
		return nil
	}
	sorted := slices.Sorted(slices.Values(addresses))
	f.arch.loads(code, f.fixed, sorted[0], sorted[len(sorted)-1], func(place, address uint64) bool {
		if _, ok := slices.BinarySearch(sorted, address); ok {
			places = append(places, place)
		}
		return len(places) < referencesMax
	})
	return places
}

// functionsNamed finds a C function in a stripped file by its own name, which it puts in its errors.
func (f *image) functionsNamed(name string) []uint64 {
	return f.functionsAround(f.references(f.find(name + "\x00")))
}

// calleesAfter gives the functions that are called next after each of the places.
func (f *image) calleesAfter(places []uint64) (starts []uint64) {
	for _, place := range places {
		if callee, ok := f.arch.nextCall(place, f.code(place)); ok {
			if start, ok := f.functionAround(callee); ok && start == callee {
				starts = append(starts, callee)
			}
		}
	}
	return starts
}

// functionsRaising finds C functions in a stripped file by an error that they raise, which has the
// name of their source file and a number.
func (f *image) functionsRaising(source []uint64, number uint16) []uint64 {
	const reach = 24
	return f.functionsAround(slices.DeleteFunc(f.references(source), func(place uint64) bool {
		return !f.arch.setsArgument(slice(f.code(place-reach), 0, 2*reach), number)
	}))
}

// callees gives the functions that a function seems to call.
func (f *image) callees(start uint64) []uint64 {
	var places []uint64
	for at, size := uint64(0), uint64(len(f.body(start).data)); at < size; at += f.arch.alignment() {
		places = append(places, start+at)
	}
	return slices.Compact(f.calleesAfter(places))
}

// addressesIn gives the addresses that code seems to load.
func (f *image) addressesIn(code region) (addresses []uint64) {
	f.arch.loads(code, f.fixed, f.segments[0].address, math.MaxUint32, func(_, address uint64) bool {
		addresses = append(addresses, address)
		return len(addresses) < referencesMax
	})
	return addresses
}
