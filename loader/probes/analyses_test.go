package probes

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// The second look is given a closed file, so it succeeds only if it reads nothing.
func TestAFileIsAnalysedOnceUntilItChanges(t *testing.T) {
	settled := contents{number: 1, version: version{changed: unix.NsecToTimespec(time.Now().Add(-time.Hour).UnixNano())}}
	written := settled
	written.size++

	file, err := os.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	a := newAnalyses()
	first, err := a.of(settled, file)
	if err := errors.Join(err, file.Close()); err != nil || len(first.Hooks()) == 0 {
		t.Fatalf("the first look gave %+v, %v", first, err)
	}
	if again, err := a.of(settled, file); err != nil || digest(again.Hooks()) != digest(first.Hooks()) {
		t.Errorf("the second look gave %+v, %v", again, err)
	}
	if _, err := a.of(written, file); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a file that was written since was not read again: %v", err)
	}
}
