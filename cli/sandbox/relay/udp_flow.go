package relay

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

const (
	flowsMax     = 2048
	datagramMax  = 65535
	flowTimeout  = 3 * time.Minute
	queryTimeout = 15 * time.Second // a DNS flow is rarely used twice
	dnsPort      = 53
)

// udpFlow is a pair of connected sockets. Once the inner one exists, the kernel prefers it to the
// catch-all socket.
type udpFlow struct {
	flow
	inner, outer net.Conn
	dialErr      error // why outer is nil
	lastUsed     atomic.Int64
	close        context.CancelFunc
}

func (r *Relay) flowOf(f flow) (*udpFlow, error) {
	r.mu.Lock()
	open := r.flows[f]
	r.mu.Unlock()
	if open != nil {
		return open, nil
	}

	open = &udpFlow{flow: f}
	err := r.Namespace.Do(func() (err error) {
		dialer := net.Dialer{LocalAddr: net.UDPAddrFromAddrPort(f.to), Control: transparent}
		open.inner, err = dialer.Dial("udp", f.from.String())
		return err
	})
	if err != nil {
		return nil, err
	}
	// A name that the machine answers from a file must resolve even with no route to its resolver.
	open.outer, open.dialErr = r.machine.Dial(r.ctx, "udp", f.to)
	r.startFlow(open)
	return open, nil
}

func (r *Relay) startFlow(open *udpFlow) {
	var ctx context.Context
	ctx, open.close = context.WithCancel(r.ctx)
	open.lastUsed.Store(time.Now().UnixNano())

	r.mu.Lock()
	if len(r.flows) >= flowsMax {
		oldest := open
		for _, other := range r.flows {
			if other.lastUsed.Load() <= oldest.lastUsed.Load() {
				oldest = other
			}
		}
		oldest.close()
	}
	r.flows[open.flow] = open
	r.mu.Unlock()

	context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.flows, open.flow)
		open.inner.Close()
		if open.outer != nil {
			open.outer.Close()
		}
	})
	go r.pump(open, open.inner, func(datagram []byte) { r.send(open, datagram) })
	if open.outer != nil {
		go r.pump(open, open.outer, func(datagram []byte) { _, _ = open.inner.Write(datagram) })
	}
}

// pump delivers what one of a flow's sockets receives, until the flow has been idle for too long.
func (r *Relay) pump(open *udpFlow, from net.Conn, deliver func([]byte)) {
	defer open.close()
	timeout := flowTimeout
	if open.to.Port() == dnsPort || open.outer == nil {
		timeout = queryTimeout
	}
	buffer := make([]byte, datagramMax)
	for {
		expiry := time.Unix(0, open.lastUsed.Load()).Add(timeout)
		if time.Now().After(expiry) || from.SetReadDeadline(expiry) != nil {
			return
		}
		n, err := from.Read(buffer)
		switch {
		case err == nil:
			open.lastUsed.Store(time.Now().UnixNano())
			deliver(buffer[:n])
		case from == open.outer && !errors.Is(err, os.ErrDeadlineExceeded):
			r.injector.unreachable(open.flow, udpQuote(open.flow), err)
		}
	}
}

func (r *Relay) send(open *udpFlow, datagram []byte) {
	if answer := r.machine.Answer(open.to, datagram); answer != nil {
		_, _ = open.inner.Write(answer) // UDP may lose it
		return
	}
	if open.dialErr != nil {
		r.injector.unreachable(open.flow, udpQuote(open.flow), open.dialErr)
		open.close() // so that the next datagram tries again
	} else if _, err := open.outer.Write(datagram); err != nil {
		r.injector.unreachable(open.flow, udpQuote(open.flow), err)
	}
}
