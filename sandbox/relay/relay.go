// Package relay gives a sandbox the machine's reach without touching the machine's network.
//
//	    sandbox           |      relay's namespace      |  machine
//	command ── eth0 ══════╪══ veth ── catch-all sockets ┼── ordinary sockets
//
// Every TCP connection and UDP flow ends in the relay's namespace, and is carried on through a
// socket that the machine's routes and firewall treat like any other. The relay copies bytes that
// the kernel has already patched: it holds no TLS key and reads nothing but DNS queries.
package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/sandbox/namespace"
)

// Machine is the far side of the relay.
type Machine interface {
	// Dial connects over "tcp" or "udp" to an address as the sandbox gave it. It gives a socket.
	Dial(ctx context.Context, network string, to netip.AddrPort) (net.Conn, error)
	// Answer returns the reply to a datagram, or nil if the datagram is to be sent on.
	Answer(to netip.AddrPort, datagram []byte) []byte
}

// Relay joins one sandbox to the machine.
type Relay struct {
	// Namespace holds the outer end of the veth: to the data plane, it is the node.
	Namespace namespace.Network

	sandbox  namespace.Network
	machine  Machine
	spec     *ebpf.CollectionSpec
	programs *ebpf.Collection
	injector *injector
	ctx      context.Context
	cancel   context.CancelFunc
	closers  []io.Closer

	mu      sync.Mutex
	pending map[flow]*pendingConn
	flows   map[flow]*udpFlow
	sending int // connections on which the sandbox may still have bytes for the server
}

// flow is a connection as the sandbox sees it.
type flow struct{ from, to netip.AddrPort }

func newFlow(from, to netip.AddrPort) flow {
	unmap := func(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
	return flow{unmap(from), unmap(to)}
}

// Start gives the sandbox's namespace an eth0 with default routes, and relays what it sends.
func Start(sandbox namespace.Network, machine Machine) (*Relay, error) {
	r := &Relay{sandbox: sandbox, machine: machine, pending: map[flow]*pendingConn{}, flows: map[flow]*udpFlow{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if err := r.start(); err != nil {
		r.Close()
		return nil, fmt.Errorf("set up the sandbox's network: %w", err)
	}
	return r, nil
}

func (r *Relay) start() (err error) {
	if r.spec, err = bpf.LoadSandbox(); err != nil {
		return err
	}
	if r.programs, err = ebpf.NewCollection(r.spec); err != nil {
		return err
	}
	if r.Namespace, err = namespace.NewNetwork(); err != nil {
		return err
	}
	r.closers = append(r.closers, r.Namespace)
	if err := connect(r.sandbox, r.Namespace); err != nil {
		return err
	}
	catchAll, err := link.AttachNetNs(int(r.Namespace.Fd()), r.programs.Programs["catch_all"])
	if err != nil {
		return err
	}
	r.closers = append(r.closers, catchAll)
	return r.Namespace.Do(func() (err error) {
		if r.injector, err = newInjector(); err != nil {
			return err
		}
		r.closers = append(r.closers, r.injector)
		return errors.Join(r.listenTCP(), r.listenUDP())
	})
}

// Close ends every connection and lets go of the relay's namespace.
func (r *Relay) Close() error {
	r.cancel()
	var errs []error
	for _, closer := range slices.Backward(r.closers) {
		errs = append(errs, closer.Close())
	}
	if r.programs != nil {
		r.programs.Close()
	}
	return errors.Join(errs...)
}
