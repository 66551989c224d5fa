package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheAuditFileIsRotatedByRenamingIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	write := func(line string) error {
		_, err := auditOutput(path).Write([]byte(line))
		return err
	}
	if err := errors.Join(CheckAuditLog(path), write("a\n"), write("b\n"), os.Rename(path, path+".1"), write("c\n")); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{path + ".1": "a\nb\n", path: "c\n"} {
		if got, err := os.ReadFile(name); err != nil || string(got) != want {
			t.Errorf("%s has %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestAnAuditFileThatCannotBeWrittenIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "no-volume", "audit.jsonl")
	if err := CheckAuditLog(path); err == nil || !strings.Contains(err.Error(), "--audit-log") || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v, want the flag and the path", err)
	}
}
