package relay

import (
	"encoding/binary"
	"errors"
	"net"
	"time"

	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
)

const (
	pendingMax = 8192
	// How long a server's connection waits for a client that may have given up meanwhile.
	handshakeTimeout = 30 * time.Second
)

// pendingConn is a connection whose SYN has been seen, and which has not been accepted yet.
type pendingConn struct {
	seq      uint32   // of the SYN
	server   net.Conn // nil while it is being dialled
	accepted chan *net.TCPConn
}

func (r *Relay) listenTCP() error {
	config := net.ListenConfig{Control: transparent}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(r.ctx, "tcp", ":0")
	if err != nil {
		return err
	}
	r.closers = append(r.closers, listener)
	syns, err := ringbuf.NewReader(r.programs.Maps["syns"])
	if err != nil {
		return err
	}
	r.closers = append(r.closers, syns)
	go r.readSYNs(syns)
	go accept(listener.(*net.TCPListener), r.accepted)
	return r.catchAll(listener.(*net.TCPListener), unix.IPPROTO_TCP, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ATTACH_BPF, r.programs.Programs["hold_syn"].FD())
	})
}

func (r *Relay) readSYNs(syns *ringbuf.Reader) {
	for {
		record, err := syns.Read()
		if err != nil {
			return
		}
		var held bpf.SandboxSyn
		if _, err := binary.Decode(record.RawSample, binary.NativeEndian, &held); err != nil {
			continue
		}
		if s, ok := parseSYN(held.Bytes[:held.Length]); ok {
			r.handleSYN(s)
		}
	}
}

// handleSYN may ignore a SYN, since the client sends it again.
func (r *Relay) handleSYN(s syn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pending := r.pending[s.flow]
	switch {
	case s.isReset():
		if pending != nil && pending.server != nil && s.seq() == pending.seq+1 {
			delete(r.pending, s.flow)
			close(pending.accepted)
		}
	case pending == nil && len(r.pending) < pendingMax:
		pending = &pendingConn{seq: s.seq(), accepted: make(chan *net.TCPConn, 1)}
		r.pending[s.flow] = pending
		go r.serveTCP(s, pending)
	case pending != nil && pending.server != nil:
		r.injector.admit(s)
	}
}

// serveTCP answers a SYN as the server answers the relay's own.
func (r *Relay) serveTCP(s syn, pending *pendingConn) {
	server, err := r.machine.Dial(r.ctx, "tcp", s.to)
	if err != nil {
		r.takePending(s.flow, pending)
		r.injector.reject(s, err)
		return
	}
	r.mu.Lock()
	pending.server = server
	r.mu.Unlock()
	sent := r.startSending()
	r.injector.admit(s)

	timeout := time.AfterFunc(handshakeTimeout, func() {
		if r.takePending(s.flow, pending) != nil {
			close(pending.accepted)
		}
	})
	client := <-pending.accepted
	timeout.Stop()
	if client == nil {
		server.Close()
		sent()
		return
	}
	splice(r.ctx, client, server.(*net.TCPConn), sent)
}

// takePending removes and returns a flow's dialled connection or, if one is given, only that one.
func (r *Relay) takePending(f flow, only *pendingConn) *pendingConn {
	r.mu.Lock()
	defer r.mu.Unlock()
	pending := r.pending[f]
	if pending == nil || only != nil && pending != only || only == nil && pending.server == nil {
		return nil
	}
	delete(r.pending, f)
	return pending
}

func accept(listener *net.TCPListener, handle func(*net.TCPConn)) {
	for {
		client, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, until a connection ends
			time.Sleep(50 * time.Millisecond)
			continue
		}
		handle(client)
	}
}

func (r *Relay) accepted(client *net.TCPConn) {
	f := newFlow(client.RemoteAddr().(*net.TCPAddr).AddrPort(), client.LocalAddr().(*net.TCPAddr).AddrPort())
	if pending := r.takePending(f, nil); pending != nil {
		pending.accepted <- client
	} else {
		reset(client)
	}
}
