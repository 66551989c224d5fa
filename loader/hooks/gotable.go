package hooks

import (
	"bytes"
	"debug/elf"
	"slices"
)

// goTable is the runtime's table of functions, which stripping leaves. debug/gosym would copy every
// name into the heap, and has to be told where the text starts.
type goTable struct {
	count     uint64
	width     uint64 // of each half of an entry: a function's address and the offset of its record
	functions []byte
	records   []byte
	names     []byte
	text      uint64 // what the addresses are relative to
}

// goTableFormat is a magic number, with the index among the header's words of the offsets of the
// names and of the functions. The oldest header has no offsets.
type goTableFormat struct {
	magic                   string
	names, functions, width uint64
}

var goTableFormats = []goTableFormat{
	{"\xf1\xff\xff\xff\x00\x00", 4, 8, 4}, // since Go 1.20
	{"\xf0\xff\xff\xff\x00\x00", 4, 8, 4}, // since 1.18
	{"\xfa\xff\xff\xff\x00\x00", 3, 7, 8}, // since 1.16
	{"\xfb\xff\xff\xff\x00\x00", 0, 0, 8}, // since 1.2
}

func (format goTableFormat) read(f *image, header uint64) goTable {
	t := goTable{count: f.word(header + 8), width: format.width}
	if format.functions == 0 {
		t.names, t.records, t.functions = f.at(header), f.at(header), f.at(header+16)
		return t
	}
	t.names, t.functions = f.at(header+f.word(header+8*format.names)), f.at(header+f.word(header+8*format.functions))
	t.records = t.functions
	return t
}

// goTable searches for the table, since an external linker may leave it no section of its own.
func (f *image) goTable() (goTable, bool) {
	places := slices.Clone(f.segments)
	if s := f.section(".gopclntab"); s != nil {
		places = []region{f.from(s.Addr)}
	}
	tries := matchesMax
	for _, format := range goTableFormats {
		magic := append([]byte(format.magic), byte(f.arch.alignment()), 8)
		for _, r := range places {
			for from := 0; tries > 0; from++ {
				i := bytes.Index(r.data[from:], magic)
				if i < 0 {
					break
				}
				from += i
				tries--
				header := r.address + uint64(from)
				t := format.read(f, header)
				if t.count > 0 && t.count < uint64(len(t.functions))/(2*t.width) && t.locateText(f, header) {
					return t, true
				}
			}
		}
	}
	return goTable{}, false
}

// locateText finds where the text starts, which with cgo is not where .text does. The runtime's
// moduledata begins with a pointer to the table, and has the bounds of the functions side by side.
func (t *goTable) locateText(f *image, header uint64) bool {
	const moduleWords = 48
	first, last, tries := t.entry(0), t.entry(t.count), 4
	for place, value := range f.pointers() {
		if value != header || f.from(place).flags&elf.PF_W == 0 {
			continue
		}
		words := f.words(place, moduleWords)
		for i := range moduleWords - 1 {
			if words[i+1]-words[i] == last-first && f.code(words[i]) != nil {
				t.text = words[i] - first
				return true
			}
		}
		if tries--; tries == 0 {
			break
		}
	}
	return false
}

func (t *goTable) field(index uint64) uint64 {
	if t.width == 4 {
		return uint64(le.Uint32(t.functions[index*4:]))
	}
	return le.Uint64(t.functions[index*8:])
}

func (t *goTable) entry(i uint64) uint64 { return t.field(2 * i) }

// A function's record starts with its address, then the offset of its name.
func (t *goTable) name(i uint64) []byte {
	offset := slice(t.records, t.field(2*i+1)+t.width, 4)
	if offset == nil {
		return nil
	}
	return text(t.names, uint64(le.Uint32(offset)))
}
