package hooks

import (
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func offsets(report Report) (list []uint64) {
	for _, hook := range report.Hooks() {
		list = append(list, hook.Offset)
	}
	return list
}

func TestStrippedFunctionsAreFoundByWhatTheyReferTo(t *testing.T) {
	for _, file := range [][]byte{boringAMD64, boringARM64} {
		report, err := analyze(file)
		must(t, err)
		if got := offsets(report); !slices.Equal(got, []uint64{codeAt + 64, codeAt + 128}) || report.Stacks[0].Note != "" {
			t.Errorf("%s: the hooks are at %#x: %+v", report.Arch, got, report.Stacks)
		}
	}
}

func TestAStackWithoutHooksIsNamed(t *testing.T) {
	for constants, want := range map[string]string{
		"/rustls-0.21.12/src/conn.rs":      "rustls",
		"OPENSSLDIR: \"/etc/ssl\"":         "OpenSSL",
		boringConstants:                    "BoringSSL or AWS-LC",
		"UPX!":                             "packed with UPX",
		"tls: handshake message of length": "Go crypto/tls",
	} {
		report, err := analyze(synthetic(elf.EM_X86_64, []byte(constants), []byte{0xc3}))
		must(t, err)
		if s := report.Stacks; len(s) != 1 || s[0].Name != want || s[0].Supported || s[0].Note == "" {
			t.Errorf("with %q it has %+v, want an unsupported %s with a note", constants, s, want)
		}
	}
}

func TestProbesGoOnAnEmulatedInstructionWhileTheArgumentsLast(t *testing.T) {
	const c, golang = bpf.KeysHookKindHOOK_OPENSSL_KDF, bpf.KeysHookKindHOOK_GO_AES_GCM
	for name, test := range map[string]struct {
		kind bpf.KeysHookKind
		code string
		want int
	}{
		"push":                   {c, frameSetUp, 0},
		"endbr64, push":          {c, endbr64 + frameSetUp, 4},
		"test, je":               {c, "\x48\x85\xff\x74\x13", 3},
		"mov to rax, push":       {c, "\x48\x89\xf8\x55", 3},
		"mov to an argument":     {c, "\x48\x89\xfe\x55", 0},
		"sub rsp":                {c, "\x48\x83\xec\x38\x55", 0},
		"call":                   {c, "\xe8\x00\x00\x00\x00\x55", 0},
		"cut short":              {c, "\x48\x85\xff\x0f\x84", 0},
		"Go's stack check, push": {golang, "\x49\x3b\x66\x10\x76\x40\x55", 6},
		"Go's stack check, sub":  {golang, "\x49\x3b\x66\x10\x76\x40\x48\x83\xec\x38", 4},
		"Go, mov to rax":         {golang, "\x48\x89\xf8\x55", 0},
	} {
		if got := (amd64{}).cheapestProbe([]byte(test.code), test.kind); got != test.want {
			t.Errorf("%s: at %d, want %d", name, got, test.want)
		}
	}
}

// The symbol table is the reference here, and is not what the hooks are found by.
func TestGoHooksAreAtTheStartOfTheirFunctions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "client")
	output, err := exec.Command("go", "build", "-o", path, "../../test/compat/testdata/client.go").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	report, err := Inspect(path)
	must(t, err)
	file, err := elf.Open(path)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	symbols, err := file.Symbols()
	must(t, err)

	if len(report.Hooks()) != len(goConstructors) {
		t.Fatalf("it has %+v", report.Stacks)
	}
	text := file.Section(".text")
	for _, hook := range report.Hooks() {
		symbol := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == hook.Function })]
		if past := hook.Offset - text.Offset + text.Addr - symbol.Value; past > 24 {
			t.Errorf("the hook for %s is %d bytes past its start", hook.Function, int64(past))
		}
	}
}

func TestKloakIsNotTakenForWhatItSearchesFor(t *testing.T) {
	report, err := Inspect("/proc/self/exe")
	must(t, err)
	if others := slices.DeleteFunc(report.Stacks, func(s Stack) bool { return strings.HasPrefix(s.Name, "Go ") }); len(others) > 0 {
		t.Errorf("it has %+v", others)
	}
}

func TestInspectFollowsLibraries(t *testing.T) {
	report, err := Inspect("/usr/bin/openssl")
	must(t, err)
	if l := report.Libraries; len(report.Stacks) != 0 || len(l) != 1 || !strings.Contains(l[0].Path, "libcrypto") || !l[0].Stacks[0].Supported {
		t.Errorf("the report is %+v", report)
	}
}

func TestWhatIsNoProgramIsRefusedAtOnce(t *testing.T) {
	dir := t.TempDir()
	must(t, errors.Join(unix.Mkfifo(dir+"/fifo", 0o600), os.WriteFile(dir+"/empty", nil, 0o600), os.WriteFile(dir+"/script", []byte("#!/bin/sh\n"), 0o600)))
	for _, name := range []string{"fifo", "empty", "script", "."} {
		if _, err := Inspect(filepath.Join(dir, name)); !errors.Is(err, ErrNotProgram) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	must(t, errors.Join(os.WriteFile(dir+"/huge", boringAMD64, 0o600), os.Truncate(dir+"/huge", SizeMax+1)))
	if _, err := Inspect(dir + "/huge"); err == nil || !strings.Contains(err.Error(), "larger than") {
		t.Errorf("a huge file gave %v", err)
	}
}
