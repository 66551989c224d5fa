package guards_test

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
)

// listen opens a socket in the pod with the test's privileges, to see more than the pod could.
// The function that it returns gives the packets that have arrived since its last call.
func listen(t *testing.T, pod *testnet.Pod, family, kind, protocol int) (drain func() [][]byte) {
	t.Helper()
	var fd int
	testnet.Must(t, pod.Do(func() (err error) {
		fd, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
		return err
	}))
	t.Cleanup(func() { _ = unix.Close(fd) })
	testnet.Must(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20))
	return func() [][]byte { return receiveAll(t, fd, 0) }
}

func receiveAll(t *testing.T, fd, flags int) (packets [][]byte) {
	t.Helper()
	for buffer := make([]byte, 1<<17); ; {
		length, _, _, _, err := unix.Recvmsg(fd, buffer, nil, flags|unix.MSG_DONTWAIT)
		if errors.Is(err, unix.EAGAIN) {
			return packets
		}
		testnet.Must(t, err)
		packets = append(packets, append([]byte(nil), buffer[:length]...))
	}
}

// wantNoneHolds fails if there was nothing to look at, too.
func wantNoneHolds(t *testing.T, what string, packets [][]byte, patched []byte) {
	t.Helper()
	if len(packets) == 0 {
		t.Fatalf("the pod saw no %s", what)
	}
	for _, packet := range packets {
		if holdsPartOf(packet, patched) {
			t.Fatalf("the pod saw patched bytes in %d bytes of %s", len(packet), what)
		}
	}
}

// watchPath collects the packets that leave the node and come back to it.
func watchPath(t *testing.T, pod *testnet.Pod, path testnet.Path) *testnet.Buffer {
	t.Helper()
	var seen testnet.Buffer
	path.Filter = func(packet []byte) bool {
		_, _ = seen.Write(packet)
		return true
	}
	pod.SetPath(t, path)
	return &seen
}

// wantOnTheWire shows that a search for patched bytes is for the right ones.
func wantOnTheWire(t *testing.T, wire *testnet.Buffer, patched []byte) {
	t.Helper()
	if !holdsPartOf(wire.String(), string(patched)) {
		t.Fatal("the patched bytes were not on the wire")
	}
}
