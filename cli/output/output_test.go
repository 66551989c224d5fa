package output

import (
	"encoding/json"
	"strings"
	"testing"
)

const hostile = "a\x1b[2J\r\n\t\x7f\u009b\u202e\U000e0001ü"

func TestTableEscapesWhatATerminalWouldActOn(t *testing.T) {
	var out strings.Builder
	if err := Table(&out, "EMPTY NAME", []string{hostile + "\xff"}, func(name string) []any { return []any{"", name} }); err != nil {
		t.Fatal(err)
	}
	if want := "EMPTY  NAME\n" + `-      a\x1b[2J\r\n\t\x7f\u009b\u202e\U000e0001ü\xff` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestJSONEscapesWithoutChangingTheValue(t *testing.T) {
	var out strings.Builder
	if err := JSON(&out, hostile, ""); err != nil {
		t.Fatal(err)
	}
	var back string
	if line := strings.TrimSuffix(out.String(), "\n"); json.Unmarshal([]byte(line), &back) != nil || back != hostile || Text(line) != line {
		t.Errorf("got %q, which reads as %q", line, back)
	}
}
