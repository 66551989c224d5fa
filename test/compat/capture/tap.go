// Package capture tests probes without the patch program: it records a client's connections, and opens
// each record with the keys that the probes captured.
package capture

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

const tapPort = 8443

// Tap relays connections to a server, and keeps what both sides send.
type Tap struct {
	// URL reaches the server through the tap, and Address is its host and port.
	URL, Address string

	mu      sync.Mutex
	streams []*streams
}

// streams are the two directions of a connection.
type streams struct{ client, server testnet.Buffer }

// NewTap starts a tap. If hold is not nil, each connection waits for it before it is relayed.
func NewTap(t testing.TB, server *testnet.Server, hold func()) *Tap {
	tap := &Tap{Address: fmt.Sprint(server.Name, ":", tapPort)}
	tap.URL = "https://" + tap.Address + "/"
	listener := testnet.Servers.Listen(t, netip.AddrPortFrom(server.Addrs[0], tapPort).String())
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if hold != nil {
				hold()
			}
			go tap.relay(client, netip.AddrPortFrom(server.Addrs[0], server.Port))
		}
	}()
	return tap
}

// A failure here reaches the client, which fails its test.
func (tap *Tap) relay(client net.Conn, to netip.AddrPort) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", to.String())
	if err != nil {
		return
	}
	sent := new(streams)
	tap.mu.Lock()
	tap.streams = append(tap.streams, sent)
	tap.mu.Unlock()
	go func() {
		_, _ = io.Copy(io.MultiWriter(&sent.client, server), client)
		_ = server.Close()
	}()
	_, _ = io.Copy(io.MultiWriter(&sent.server, client), server)
}

// take gives the connections so far, and forgets them.
func (tap *Tap) take() (taken []*streams) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	taken, tap.streams = tap.streams, nil
	return taken
}
