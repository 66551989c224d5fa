package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// After so many bytes the kernel moves the rest without a copy, which takes two more descriptors.
const copiedFirst = 256 << 10

// splice copies both ways until both are done, and calls sent when the client's way is.
func splice(ctx context.Context, client, server *net.TCPConn, sent func()) {
	closeBoth := func() {
		client.Close()
		server.Close()
	}
	defer context.AfterFunc(ctx, closeBoth)()
	defer closeBoth()

	received := make(chan struct{})
	go func() {
		defer close(received)
		forward(client, server)
	}()
	forward(server, client)
	sent()
	<-received
}

// forward passes on bytes, and then the way in which they ended: a half-close or a reset.
func forward(to, from *net.TCPConn) {
	_, err := io.CopyN(struct{ io.Writer }{to}, from, copiedFirst)
	if err == nil {
		err = forwardBulk(to, from)
	}
	switch {
	case errors.Is(err, io.EOF):
		_ = to.CloseWrite() // fails only if the peer is gone, which the other way finds out
	case isGone(to):
		// What that side sent before it went is still to be delivered, by the other way.
	default:
		reset(to)
	}
}

func isGone(conn *net.TCPConn) bool {
	isOpen := false
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
			isOpen = err == nil && info.State != unix.BPF_TCP_CLOSE
		})
	}
	return !isOpen
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // fails only if it is closed already
	conn.Close()
}

// startSending makes Drain wait for a connection, until sent is called.
func (r *Relay) startSending() (sent func()) {
	add := func(n int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sending += n
	}
	add(1)
	return func() { add(-1) }
}

// Drain waits, for at most the given time, until the servers have been handed all that the sandbox
// sent. A command may write and exit at once, and the machine's kernel would not lose those bytes.
func (r *Relay) Drain(limit time.Duration) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); {
		// Pausing first lets a last datagram through, which nothing counts.
		time.Sleep(10 * time.Millisecond)
		r.mu.Lock()
		idle := r.sending == 0
		r.mu.Unlock()
		if idle {
			return
		}
	}
}
