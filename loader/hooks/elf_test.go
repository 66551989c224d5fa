package hooks

import (
	"debug/elf"
	"encoding/binary"
	"slices"
)

// Where synthetic puts its parts. An address is its offset in the file plus base.
const (
	base        = 0x400000
	constantsAt = 0x100
	codeAt      = 0x400
)

// synthetic makes a program with a fixed address, no sections and no unwind table.
func synthetic(machine elf.Machine, constants, code []byte) []byte {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Phoff: 64, Phnum: 2}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01")
	load := func(at int, data []byte, flags elf.ProgFlag) elf.Prog64 {
		return elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(flags), Off: uint64(at), Vaddr: base + uint64(at), Filesz: uint64(len(data))}
	}
	data := make([]byte, codeAt)
	for at, part := range map[int]any{
		0: header, 64: []elf.Prog64{load(constantsAt, constants, elf.PF_R), load(codeAt, code, elf.PF_R|elf.PF_X)}, constantsAt: constants,
	} {
		if _, err := binary.Encode(data[at:], le, part); err != nil {
			panic(err)
		}
	}
	return slices.Concat(data, code)
}

// assemble lays out functions 64 bytes apart.
func assemble(functions ...string) []byte {
	code := make([]byte, 64*len(functions))
	for i, function := range functions {
		copy(code[64*i:], function)
	}
	return code
}

func words(instructions ...uint32) string {
	var code []byte
	for _, inst := range instructions {
		code = le.AppendUint32(code, inst)
	}
	return string(code)
}

// At 0x400100 and 0x400110.
const boringConstants = "key expansion\x00\x00\x00crypto/hkdf/hkdf.c\x00"

// Each is a stripped BoringSSL: HKDF_extract, HKDF_expand, the PRF, and the PRF's caller.
var (
	boringAMD64 = synthetic(elf.EM_X86_64, []byte(boringConstants), assemble(
		frameSetUp+"\xb9\x10\x01\x40\x00"+"\xba\x1c\x00\x00\x00\xc3", // mov $file,%ecx; mov $28,%edx
		frameSetUp+"\xb9\x10\x01\x40\x00"+"\xba\x64\x00\x00\x00\xc3", // mov $file,%ecx; mov $100,%edx
		frameSetUp+"\xc3",
		frameSetUp+"\x4c\x8d\x0d\x35\xfc\xff\xff"+"\x6a\x0d"+"\xe8\xae\xff\xff\xff", // lea label,%r9; push $13; call
	))
	boringARM64 = synthetic(elf.EM_AARCH64, []byte(boringConstants), assemble(
		words(0xa9bf7bfd, 0x90000003, 0x91044063, 0x52800382), // stp; adrp x3; add x3, file; mov w2, #28
		words(0xa9bf7bfd, 0x90000003, 0x91044063, 0x52800c82), // stp; adrp x3; add x3, file; mov w2, #100
		words(0xa9bf7bfd),
		words(0xa9bf7bfd, 0x90000005, 0x910400a5, 0x97ffffed), // stp; adrp x5; add x5, label; bl
	))
)
