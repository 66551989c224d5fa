package hooks

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
)

// Real files have about a dozen segments.
const segmentsMax = 64

var le = binary.LittleEndian

// region is a part of the file, and the address at which it is loaded.
type region struct {
	address, offset uint64
	data            []byte
	flags           elf.ProgFlag
}

// image is an ELF file in memory. It stands in for debug/elf, which copies whole tables into the
// heap and is not meant for hostile input.
type image struct {
	data        []byte
	arch        arch
	fixed       bool // it is not position-independent
	segments    []region
	constants   []region // where strings are
	sections    []elf.Section64
	names       []byte // of the sections
	dynamic     []byte
	relocations []byte
	frames      region // .eh_frame_hdr
	symbols     map[string]uint64
}

// slice is data[offset:offset+size], or nil if that is out of range.
func slice(data []byte, offset, size uint64) []byte {
	if offset > uint64(len(data)) || size > uint64(len(data))-offset {
		return nil
	}
	return data[offset : offset+size]
}

// table decodes count records, or none if they are out of range.
func table[T any](data []byte, offset uint64, count uint16) []T {
	records := make([]T, count)
	if _, err := binary.Decode(slice(data, offset, uint64(binary.Size(records))), le, records); err != nil {
		return nil
	}
	return records
}

// text gives the zero-terminated string at an offset, or nil if it is longer than any of interest.
func text(data []byte, offset uint64) []byte {
	if offset >= uint64(len(data)) {
		return nil
	}
	data = data[offset:]
	if end := bytes.IndexByte(data[:min(len(data), 1024)], 0); end >= 0 {
		return data[:end]
	}
	return nil
}

func parse(data []byte) (*image, error) {
	headers := table[elf.Header64](data, 0, 1)
	if headers == nil || !bytes.HasPrefix(data, []byte(elf.ELFMAG+"\x02\x01")) {
		return nil, ErrNotProgram
	}
	h := headers[0]
	f := &image{data: data, arch: archs[elf.Machine(h.Machine)], fixed: elf.Type(h.Type) == elf.ET_EXEC}
	if f.arch == nil || h.Phnum > segmentsMax || !f.fixed && elf.Type(h.Type) != elf.ET_DYN {
		return nil, ErrNotProgram
	}

	loaded := 0
	for _, p := range table[elf.Prog64](data, h.Phoff, h.Phnum) {
		r := region{p.Vaddr, p.Off, slice(data, p.Off, p.Filesz), elf.ProgFlag(p.Flags)}
		switch elf.ProgType(p.Type) {
		case elf.PT_LOAD:
			f.segments = append(f.segments, r)
			loaded += len(r.data)
		case elf.PT_DYNAMIC:
			f.dynamic = r.data
		case elf.PT_GNU_EH_FRAME:
			f.frames = r
		}
	}
	// Segments that overlap would multiply the work.
	if loaded == 0 || loaded > 2*len(data) {
		return nil, ErrNotProgram
	}

	f.sections = table[elf.Section64](data, h.Shoff, h.Shnum)
	f.names = f.sectionData(uint32(h.Shstrndx))
	f.constants = slices.DeleteFunc(slices.Clone(f.segments), func(r region) bool { return r.flags&elf.PF_W != 0 })
	if s := f.section(".rodata"); s != nil {
		f.constants = []region{{address: s.Addr, data: slice(data, s.Off, s.Size)}}
	}
	f.relocations = slice(f.at(f.dynamicValue(elf.DT_RELA)), 0, f.dynamicValue(elf.DT_RELASZ)) //nolint:misspell // the name in the ELF specification
	f.symbols = f.readSymbols()
	return f, nil
}

func (f *image) sectionData(index uint32) []byte {
	if int(index) >= len(f.sections) {
		return nil
	}
	return slice(f.data, f.sections[index].Off, f.sections[index].Size)
}

func (f *image) section(name string) *elf.Section64 {
	for i, s := range f.sections {
		if string(text(f.names, uint64(s.Name))) == name {
			return &f.sections[i]
		}
	}
	return nil
}

// from gives the rest of the segment that holds an address, or an empty region.
func (f *image) from(address uint64) region {
	for _, s := range f.segments {
		if skip := address - s.address; skip < uint64(len(s.data)) {
			return region{address, s.offset + skip, s.data[skip:], s.flags}
		}
	}
	return region{}
}

func (f *image) at(address uint64) []byte { return f.from(address).data }

func (f *image) offset(address uint64) uint64 { return f.from(address).offset }

// code is at, for an address where an instruction can be.
func (f *image) code(address uint64) []byte {
	if r := f.from(address); r.flags&elf.PF_X != 0 && address%f.arch.alignment() == 0 {
		return r.data
	}
	return nil
}

// word gives the 8 bytes at an address as the file has them, or 0.
func (f *image) word(address uint64) uint64 {
	if data := f.at(address); len(data) >= 8 {
		return le.Uint64(data)
	}
	return 0
}
