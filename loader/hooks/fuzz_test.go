package hooks

import (
	"bytes"
	"debug/elf"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
)

// check calls what Analyze guards with a recover, so that a panic fails.
func check(t *testing.T, data []byte) {
	report, _ := analyze(data) // most are no programs
	for _, hook := range report.Hooks() {
		if hook.Offset >= uint64(len(data)) || data[hook.Offset] != hook.Code[0] {
			t.Errorf("the hook %+v is not on the file's code", hook)
		}
	}
}

func FuzzAnalyze(f *testing.F) {
	f.Add(boringAMD64)
	f.Add(boringARM64)
	f.Add(synthetic(elf.EM_X86_64, []byte("/rustls-0.23.0/src/crypto/ring/tls13.rs\x00\x00\x01\x40\x00\x00\x00\x00\x00\x27"), []byte(frameSetUp)))
	f.Add(synthetic(elf.EM_X86_64, append([]byte("\xf1\xff\xff\xff\x00\x00\x01\x08\x01"), make([]byte, 128)...), []byte(frameSetUp)))
	f.Add(synthetic(elf.EM_X86_64, append([]byte("\xfb\xff\xff\xff\x00\x00\x01\x08\x01"), make([]byte, 128)...), []byte(frameSetUp)))
	f.Add(synthetic(elf.EM_X86_64, []byte("crypto/evp/evp_enc.c\x00crypto/evp/pmeth_fn.c\x00crypto/init.c\x00"), []byte(frameSetUp+"\xb9\x00\x01\x40\x00\xbe\x7b\x00\x00\x00")))
	f.Fuzz(check)
}

// Real files are too large for the fuzzer, so this damages the tables in them that are parsed.
func TestDamagedFilesDoNoHarm(t *testing.T) {
	openssl, err := Inspect("/usr/bin/openssl")
	must(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	extremes := []uint64{0, 1, 0xff, 1<<31 - 1, 1 << 31, 1<<32 - 1, 1 << 63, 1<<64 - 8, 1<<64 - 1}
	for _, path := range []string{"/proc/self/exe", openssl.Libraries[0].Path} {
		data, err := os.ReadFile(path)
		must(t, err)
		file, err := elf.NewFile(bytes.NewReader(data))
		must(t, err)
		tables := []uint64{0, le.Uint64(data[0x28:]), le.Uint64(data[0x28:]) + 512}
		for _, name := range []string{".gopclntab", ".go.module", ".dynamic", ".dynsym", ".rela.dyn", ".eh_frame_hdr", ".eh_frame"} {
			if section := file.Section(name); section != nil {
				tables = append(tables, section.Offset)
			}
		}
		for range 1000 {
			at := tables[random.IntN(len(tables))] + 4*random.Uint64N(1<<random.UintN(8))
			was := le.Uint64(data[at:])
			le.PutUint64(data[at:], extremes[random.IntN(len(extremes))])
			check(t, data)
			le.PutUint64(data[at:], was)
		}
	}
}

func TestAFileFullOfReferencesTakesLittleMemory(t *testing.T) {
	// mov $file,%ecx; mov $100,%edx
	data := synthetic(elf.EM_X86_64, []byte(boringConstants), bytes.Repeat([]byte(frameSetUp+"\xb9\x10\x01\x40\x00\xba\x64\x00\x00\x00\x90\x90"), 2<<20))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	report, err := analyze(data)
	runtime.ReadMemStats(&after)
	must(t, err)
	if hooks, allocated := len(report.Hooks()), after.TotalAlloc-before.TotalAlloc; hooks != hooksMax || allocated > 1<<20 {
		t.Errorf("32 MiB of references gave %d hooks, and took %d bytes", hooks, allocated)
	}
}
