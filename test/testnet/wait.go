package testnet

import (
	"flag"
	"io"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait. It is long so that only a stall exceeds it, not a busy machine.
var Patience = 90 * time.Second

func init() {
	flag.DurationVar(&Patience, "patience", Patience, "how long a test waits for anything")
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// CloseNow closes a socket while no other test's child, between its fork and its exec, has a copy.
func CloseNow(socket io.Closer) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return socket.Close()
}

// Eventually waits for a condition, and ends the test if it does not come.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
