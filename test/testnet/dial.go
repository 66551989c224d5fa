package testnet

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Dialer dials, and resolves names, as a process in the pod would.
func (p *Pod) Dialer() *net.Dialer {
	direct := net.Dialer{Control: p.replaceSocket}
	dialer := direct
	dialer.Resolver = &net.Resolver{PreferGo: true, Dial: direct.DialContext}
	return &dialer
}

// Dial connects from the pod. The connection's deadline is [Patience], and it closes with the test.
func (p *Pod) Dial(t testing.TB, network, address string) net.Conn {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	conn, err := p.Dialer().DialContext(ctx, network, address)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	Must(t, conn.SetDeadline(time.Now().Add(Patience)))
	return conn
}

// Handshake runs a client's handshake on a thread that is in the pod, so a probe on [Self] takes
// its keys for the pod's.
func (p *Pod) Handshake(conn net.Conn, config *tls.Config) (*tls.Conn, error) {
	client := tls.Client(conn, config)
	return client, p.Do(client.Handshake)
}

// replaceSocket puts a socket of the pod's in the place of the one that package net has just made.
func (p *Pod) replaceSocket(network, _ string, raw syscall.RawConn) error {
	family, kind := unix.AF_INET, unix.SOCK_STREAM
	if strings.HasSuffix(network, "6") {
		family = unix.AF_INET6
	}
	if strings.HasPrefix(network, "udp") {
		kind = unix.SOCK_DGRAM
	}
	socket, err := p.Socket(family, kind|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = unix.Dup3(socket, int(fd), unix.O_CLOEXEC) })
	return errors.Join(controlErr, err, unix.Close(socket))
}

// Transport is net/http in the pod, until the test ends.
func (p *Pod) Transport(t testing.TB, http2 bool) *http.Transport {
	transport := &http.Transport{ForceAttemptHTTP2: http2, ResponseHeaderTimeout: Patience}
	transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := p.Dialer().DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		config := &tls.Config{RootCAs: Roots}
		config.ServerName, _, _ = net.SplitHostPort(address)
		if http2 {
			config.NextProtos = []string{"h2"}
		}
		return p.Handshake(conn, config)
	}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}
