package testnet

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// Wire is a TCP connection that remembers what it sent, and cuts it into segments as told.
type Wire struct {
	*net.TCPConn
	// Cut divides a write into segments. If it is nil, TCP decides.
	Cut func(data []byte) [][]byte

	mu   sync.Mutex
	sent []byte
}

// Every is a Cut into segments of one size.
func Every(size int) func([]byte) [][]byte {
	return func(data []byte) [][]byte { return slices.Collect(slices.Chunk(data, size)) }
}

// At is a Cut at one offset of each write that is longer.
func At(offset int) func([]byte) [][]byte {
	return func(data []byte) [][]byte {
		offset := min(offset, len(data))
		return [][]byte{data[:offset], data[offset:]}
	}
}

// Sent is all that has been written.
func (w *Wire) Sent() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.sent)
}

func (w *Wire) Write(data []byte) (int, error) {
	w.mu.Lock()
	w.sent = append(w.sent, data...)
	w.mu.Unlock()
	if w.Cut == nil {
		return w.TCPConn.Write(data)
	}
	raw, err := w.SyscallConn()
	if err != nil {
		return 0, err
	}
	for _, segment := range w.Cut(data) {
		for len(segment) > 0 {
			var sent int
			waitErr := raw.Write(func(fd uintptr) bool {
				// MSG_EOR keeps TCP from joining this to the next, even when it sends them again.
				sent, err = unix.SendmsgN(int(fd), segment, nil, nil, unix.MSG_EOR|unix.MSG_NOSIGNAL)
				return !errors.Is(err, unix.EAGAIN)
			})
			if err := cmp.Or(waitErr, err); err != nil {
				return 0, err
			}
			segment = segment[sent:]
		}
	}
	return len(data), nil
}

// SetOption sets an integer socket option.
func (w *Wire) SetOption(level, option, value int) error {
	raw, err := w.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), level, option, value) })
	return cmp.Or(controlErr, err)
}

// WaitAcknowledged waits until the server has acknowledged all that was written.
func (w *Wire) WaitAcknowledged(t testing.TB) {
	t.Helper()
	raw, err := w.SyscallConn()
	Must(t, err)
	Eventually(t, "the server's acknowledgement", func() bool {
		var queued int
		controlErr := raw.Control(func(fd uintptr) { queued, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
		Must(t, cmp.Or(controlErr, err))
		return queued == 0
	})
}
