package testnet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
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

// socketSource is a process in the pod that makes sockets for the test. A socket belongs for life
// to the cgroup of the process that made it, and a single thread cannot join a cgroup.
type socketSource struct {
	mu      sync.Mutex
	process *exec.Cmd
	channel int
}

// Socket is socket(2) as called by a process in the pod.
func (p *Pod) Socket(family, kind, protocol int) (int, error) {
	s := &p.sockets
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		if err := s.start(p.Program("sockets")); err != nil {
			return -1, err
		}
	}
	request := fmt.Append(nil, family, kind, protocol)
	if _, err := unix.Write(s.channel, request); err != nil {
		return -1, fmt.Errorf("ask %s for a socket: %w", p.Name, err)
	}
	errno, rights := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := unix.Recvmsg(s.channel, errno, rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil || length == 0 {
		return -1, fmt.Errorf("make a socket in %s: %w", p.Name, errors.Join(err, unix.Errno(errno[0])))
	}
	messages, err := unix.ParseSocketControlMessage(rights[:length])
	if err != nil {
		return -1, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return -1, err
	}
	return fds[0], nil
}

func (s *socketSource) start(process *exec.Cmd) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	theirs := os.NewFile(uintptr(ends[1]), "sockets")
	process.Stdin, process.Stderr = theirs, os.Stderr
	if err := errors.Join(process.Start(), theirs.Close()); err != nil {
		return errors.Join(err, unix.Close(ends[0]))
	}
	s.process, s.channel = process, ends[0]
	return nil
}

func (s *socketSource) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		_ = unix.Close(s.channel)
		_ = s.process.Wait()
		s.channel = -1
	}
}

func serveSockets([]string) error {
	for request := make([]byte, 64); ; {
		length, err := os.Stdin.Read(request)
		if err != nil {
			return nil
		}
		var family, kind, protocol int
		if _, err := fmt.Sscan(string(request[:length]), &family, &kind, &protocol); err != nil {
			return err
		}
		socket, err := unix.Socket(family, kind, protocol)
		if errno, failed := err.(unix.Errno); failed {
			err = unix.Sendmsg(0, []byte{byte(errno)}, nil, nil, 0)
		} else {
			err = errors.Join(unix.Sendmsg(0, []byte{0}, unix.UnixRights(socket), nil, 0), unix.Close(socket))
		}
		if err != nil {
			return err
		}
	}
}
