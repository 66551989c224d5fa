package hooks

import (
	"slices"
	"sort"
)

// functionMax bounds the bytes from a function's start to a reference in it.
const functionMax = 1 << 15

// functionsAround gives the starts of the functions that hold the places.
func (f *image) functionsAround(places []uint64) (starts []uint64) {
	for _, place := range places {
		if start, ok := f.functionAround(place); ok && !slices.Contains(starts, start) {
			starts = append(starts, start)
		}
	}
	return starts
}

// functionAround gives the start of the function that holds a place. The unwind table has it, unless
// that was left out to save space, for the whole file or for most of it. Such builds keep frame
// pointers, whose set-up marks a start.
func (f *image) functionAround(place uint64) (uint64, bool) {
	start, size := f.unwindEntry(place)
	if place-start < size {
		return start, place-start < functionMax
	}
	for at := place; at > start && place-at < functionMax; at-- {
		if f.arch.startsFunction(at, f.code(at)) {
			return at, true
		}
	}
	return start, start != 0 && size == 0 && place-start < functionMax
}

// body gives the code of the function at an address, if the unwind table says where it ends.
func (f *image) body(start uint64) region {
	if found, size := f.unwindEntry(start); found == start {
		return region{address: start, data: slice(f.code(start), 0, min(size, functionMax))}
	}
	return region{}
}

// unwindEntry gives the last function in .eh_frame_hdr that starts at or before a place. Its size is
// 0 if .eh_frame itself has been removed.
func (f *image) unwindEntry(place uint64) (start, size uint64) {
	// Version 1, with a 4-byte pointer and count, then pairs of offsets from the header: to a
	// function and to its FDE. Linkers write no other form.
	const header, headerSize, entrySize = "\x01\x1b\x03\x3b", 12, 8
	data := f.frames.data
	if len(data) < headerSize || string(data[:4]) != header {
		return 0, 0
	}
	count := min(int(le.Uint32(data[8:])), (len(data)-headerSize)/entrySize)
	field := func(i, offset int) uint64 {
		return f.frames.address + uint64(int32(le.Uint32(data[headerSize+i*entrySize+offset:])))
	}
	i := sort.Search(count, func(i int) bool { return field(i, 0) > place }) - 1
	if i < 0 {
		return 0, 0
	}
	// After its length and its CIE, an FDE has the distance to the function and the function's size.
	start, bounds := field(i, 0), field(i, 4)+8
	if both := f.word(bounds); bounds+uint64(int32(both)) == start {
		return start, both >> 32
	}
	return start, 0
}
