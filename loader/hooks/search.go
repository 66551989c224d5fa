package hooks

import (
	"bytes"
	"debug/elf"
	"slices"
	"sort"
)

const (
	matchesMax    = 16      // copies of one string
	referencesMax = 256     // to one set of addresses
	functionMax   = 1 << 15 // bytes from a function's start to a reference in it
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

// functionsAround gives the starts of the functions that hold the places.
func (f *image) functionsAround(places []uint64) (starts []uint64) {
	for _, place := range places {
		if start, _, ok := f.functionAround(place); ok && !slices.Contains(starts, start) {
			starts = append(starts, start)
		}
	}
	return starts
}

// functionAround gives the bounds of the function that holds a place. The unwind table has them,
// unless it was dropped to save space. Such builds keep frame pointers, whose set-up marks a start.
func (f *image) functionAround(place uint64) (start, end uint64, ok bool) {
	start, end = f.unwindEntry(place)
	if start != 0 && f.section(".eh_frame") != nil {
		return start, end, place-start < functionMax
	}
	for at := place; at > start && place-at < functionMax; at-- {
		if f.arch.startsFunction(at, f.code(at)) {
			return at, place, true
		}
	}
	return start, end, start != 0 && place-start < functionMax
}

// unwindEntry gives the last function in .eh_frame_hdr that starts at or before a place, and the next.
func (f *image) unwindEntry(place uint64) (start, next uint64) {
	// Version 1, with a 4-byte pointer and count, then pairs of offsets from the header. Linkers
	// write no other form.
	const header, headerSize, entrySize = "\x01\x1b\x03\x3b", 12, 8
	data := f.frames.data
	if len(data) < headerSize || string(data[:4]) != header {
		return 0, 0
	}
	count := min(int(le.Uint32(data[8:])), (len(data)-headerSize)/entrySize)
	entry := func(i int) uint64 {
		return f.frames.address + uint64(int32(le.Uint32(data[headerSize+i*entrySize:])))
	}
	switch i := sort.Search(count, func(i int) bool { return entry(i) > place }); i {
	case 0:
		return 0, 0
	case count:
		return entry(i - 1), place
	default:
		return entry(i - 1), entry(i)
	}
}

// functionsNamed finds a C function in a stripped file by its own name, which it puts in its errors.
func (f *image) functionsNamed(name string) []uint64 {
	return f.functionsAround(f.references(f.find(name + "\x00")))
}

// calleesAfter gives the functions that are called next after each of the places.
func (f *image) calleesAfter(places []uint64) (starts []uint64) {
	for _, place := range places {
		if callee, ok := f.arch.nextCall(place, f.code(place)); ok {
			if start, _, ok := f.functionAround(callee); ok && start == callee {
				starts = append(starts, callee)
			}
		}
	}
	return starts
}
