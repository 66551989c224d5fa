package hooks

import (
	"bytes"
	"debug/elf"
	"slices"
)

const symbolSize = 24

// wanted holds the names of all the functions that are looked up, so that one pass finds them.
var wanted = map[string]symbol{}

// symbol is the name of a function.
type symbol string

func function(name string) symbol {
	wanted[name] = symbol(name)
	return symbol(name)
}

// in gives the function's address, if the file defines it.
func (s symbol) in(f *image) []uint64 {
	if address, ok := f.symbols[string(s)]; ok {
		return []uint64{address}
	}
	return nil
}

func (f *image) readSymbols() map[string]uint64 {
	found := map[string]uint64{}
	for _, kind := range []elf.SectionType{elf.SHT_DYNSYM, elf.SHT_SYMTAB} {
		i := slices.IndexFunc(f.sections, func(s elf.Section64) bool { return elf.SectionType(s.Type) == kind })
		if i < 0 {
			continue
		}
		names := f.sectionData(f.sections[i].Link)
		for s := f.sectionData(uint32(i)); len(s) >= symbolSize; s = s[symbolSize:] {
			if elf.ST_TYPE(s[4]) != elf.STT_FUNC || elf.SectionIndex(le.Uint16(s[6:])) == elf.SHN_UNDEF {
				continue
			}
			if name, ok := wanted[string(unprefixed(text(names, uint64(le.Uint32(s)))))]; ok {
				found[string(name)] = le.Uint64(s[8:])
			}
		}
	}
	return found
}

// unprefixed takes off a prefix such as aws_lc_0_30_0_, with which copies of AWS-LC keep apart.
func unprefixed(name []byte) []byte {
	if rest, ok := bytes.CutPrefix(name, []byte("aws_lc_")); ok {
		return bytes.TrimLeft(bytes.TrimPrefix(rest, []byte("fips_")), "0123456789_")
	}
	return name
}
