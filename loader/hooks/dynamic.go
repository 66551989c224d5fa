package hooks

import (
	"debug/elf"
	"iter"
	"strings"
)

const (
	dynamicSize    = 16
	dynamicMax     = 1024
	relocationSize = 24
)

func (f *image) dynamicValues(tag elf.DynTag) (values []uint64) {
	for d := f.dynamic[:min(len(f.dynamic), dynamicMax*dynamicSize)]; len(d) >= dynamicSize; d = d[dynamicSize:] {
		if elf.DynTag(le.Uint64(d)) == tag {
			values = append(values, le.Uint64(d[8:]))
		}
	}
	return values
}

func (f *image) dynamicValue(tag elf.DynTag) uint64 {
	return append(f.dynamicValues(tag), 0)[0]
}

// libraries gives the names of the libraries that the file needs, and where it says to find them.
func (f *image) libraries() (needed, searchPath []string) {
	names := f.at(f.dynamicValue(elf.DT_STRTAB))
	for _, name := range f.dynamicValues(elf.DT_NEEDED) {
		needed = append(needed, string(text(names, name)))
	}
	for _, tag := range []elf.DynTag{elf.DT_RUNPATH, elf.DT_RPATH} {
		if path := f.dynamicValue(tag); path != 0 {
			searchPath = append(searchPath, strings.Split(string(text(names, path)), ":")...)
		}
	}
	return needed, searchPath
}

// relocated yields each place that the dynamic loader fills with an address in the file, and that
// address. Some linkers leave such places zero.
func (f *image) relocated() iter.Seq2[uint64, uint64] {
	return func(yield func(place, value uint64) bool) {
		for r := f.relocations; len(r) >= relocationSize; r = r[relocationSize:] {
			if elf.R_SYM64(le.Uint64(r[8:])) == 0 && !yield(le.Uint64(r), le.Uint64(r[16:])) {
				return
			}
		}
	}
}

// pointers yields each place in the data that may hold an address, and its value.
func (f *image) pointers() iter.Seq2[uint64, uint64] {
	return func(yield func(place, value uint64) bool) {
		for place, value := range f.relocated() {
			if !yield(place, value) {
				return
			}
		}
		for _, s := range f.segments {
			if s.flags&elf.PF_W == 0 && !f.fixed {
				continue
			}
			for i := int(-s.address % 8); i+8 <= len(s.data); i += 8 {
				if value := le.Uint64(s.data[i:]); value != 0 && !yield(s.address+uint64(i), value) {
					return
				}
			}
		}
	}
}

// words gives the count words from an address on, as they are once the file is loaded at 0.
func (f *image) words(address uint64, count int) []uint64 {
	words := make([]uint64, count)
	for i := range words {
		words[i] = f.word(address + uint64(i)*8)
	}
	for place, value := range f.relocated() {
		if i := (place - address) / 8; i < uint64(count) {
			words[i] = value
		}
	}
	return words
}
