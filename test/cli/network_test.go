package cli

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"getkloak.io/kloak/test/testnet"
)

// dial takes NETWORK ADDRESS MODE, and prints the peer or the errno.
func dial(args []string) error {
	exchange := func() (string, error) {
		conn, err := net.DialTimeout(args[0], args[1], testnet.Patience)
		if err != nil {
			return "connect", err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(testnet.Patience))
		sent := make([]byte, map[string]int{"udp": 20000, "tcp": 1 << 20}[args[0]])
		_, _ = rand.Read(sent)
		got := make([]byte, len(sent))
		switch {
		case args[2] == "write":
			_, err = conn.Write(sent)
			return "write", err
		case args[2] == "read":
			_, _ = conn.Write(sent[:1])
			_, err = conn.Read(got)
		case args[2] == "turns":
			for _, size := range []int{len(got), 1, 1} {
				if _, err = io.ReadFull(conn, got[:size]); err != nil {
					return fmt.Sprint("read of ", size), err
				}
				_, _ = conn.Write(sent[:1])
			}
		case args[0] == "udp":
			_, _ = conn.Write(sent)
			_, err = conn.Read(got)
		default: // the server answers only after a half-close
			_, _ = conn.Write(sent)
			_ = conn.(*net.TCPConn).CloseWrite()
			got, err = io.ReadAll(conn)
		}
		if err == nil && !bytes.Equal(got, sent) {
			return "the echo differs", nil
		}
		if err != nil {
			return "read", err
		}
		return "echo from " + conn.RemoteAddr().String(), nil
	}
	result, err := exchange()
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		result, err = result+": "+errno.Error(), nil
	}
	fmt.Println(result)
	return err
}

func serve(listener net.Listener, handle func(*net.TCPConn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			handle(conn.(*net.TCPConn))
		}()
	}
}

func echoTCP(conn *net.TCPConn) {
	data, _ := io.ReadAll(conn)
	_, _ = conn.Write(data)
}

func echoUDP(socket net.PacketConn) {
	buffer := make([]byte, 65535)
	for {
		n, from, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		_, _ = socket.WriteTo(buffer[:n], from)
	}
}

// startEchoes returns the addresses of two servers, by network.
func startEchoes(t *testing.T, ns testnet.Namespace, addr netip.Addr) map[string]string {
	anyPort := netip.AddrPortFrom(addr, 0).String()
	listener := ns.Listen(t, anyPort)
	var socket net.PacketConn
	testnet.Must(t, ns.Do(func() (err error) {
		socket, err = net.ListenPacket("udp", anyPort)
		return err
	}))
	t.Cleanup(func() { socket.Close() })
	go serve(listener, echoTCP)
	go echoUDP(socket)
	return map[string]string{"tcp": listener.Addr().String(), "udp": socket.LocalAddr().String()}
}

func TestReachesWhatTheMachineReaches(t *testing.T) {
	t.Parallel()
	s := startShell(t, anySecret)
	for addr, ns := range map[netip.Addr]testnet.Namespace{
		testnet.NewAddress(t, testnet.IPv4): testnet.Servers, testnet.NewAddress(t, testnet.IPv6): testnet.Servers,
		netip.MustParseAddr("127.0.0.1"): testnet.Node, netip.MustParseAddr("127.1.2.3"): testnet.Node, netip.IPv6Loopback(): testnet.Node,
		netip.MustParseAddr("192.0.2.1"): testnet.Node,
	} {
		for network, address := range startEchoes(t, ns, addr) {
			want(t, network, s.do("testnet:dial %s %s echo", network, address), "echo from "+address)
		}
		closed := netip.AddrPortFrom(addr, 9)
		want(t, "TCP to "+closed.String(), s.do("testnet:dial tcp %s echo", closed), "connect: connection refused")
		want(t, "UDP to "+closed.String(), s.do("testnet:dial udp %s read", closed), "read: connection refused")
	}
	for _, unrouted := range []string{"198.51.100.1:80", "[2001:db8:ffff::1]:80"} {
		want(t, unrouted, s.do("testnet:dial tcp %s echo", unrouted), "connect: network is unreachable")
	}

	resetter := testnet.Node.Listen(t, "192.0.2.1:0")
	go serve(resetter, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	want(t, "a reset", s.do("testnet:dial tcp %s read", resetter.Addr()), "read: connection reset by peer")

	talker := testnet.Node.Listen(t, "192.0.2.1:0")
	go serve(talker, func(conn *net.TCPConn) {
		for _, size := range []int{1 << 20, 1} {
			_, _ = conn.Write(make([]byte, size))
			_, _ = conn.Read(make([]byte, 1))
		}
		_ = conn.SetLinger(0)
	})
	want(t, "one byte and a reset after a download", s.do("testnet:dial tcp %s turns", talker.Addr()), "read of 1: connection reset by peer")

	// The machine has these ports too, and the sandbox's own servers come first.
	for _, loopback := range []string{"127.0.0.1", "::1"} {
		_, port, _ := net.SplitHostPort(testnet.Node.Listen(t, net.JoinHostPort(loopback, "0")).Addr().String())
		address := net.JoinHostPort(loopback, port)
		want(t, "own servers", s.do("testnet:loopback %s %s", port, address), "echo from "+address+"\necho from "+address)
	}

	server := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{Cleartext: true})
	s.do("curl -sS --parallel --parallel-immediate --parallel-max 200 '%s'", server.URL("/[1-200]"))
	want(t, "requests at once", len(server.Take()), 200)
}

// useOwnLoopback serves a port on every address, and dials it.
func useOwnLoopback(args []string) error {
	listener, tcpErr := net.Listen("tcp", ":"+args[0])
	socket, udpErr := net.ListenPacket("udp", ":"+args[0])
	if err := errors.Join(tcpErr, udpErr); err != nil {
		return err
	}
	go serve(listener, echoTCP)
	go echoUDP(socket)
	return errors.Join(dial([]string{"tcp", args[1], "echo"}), dial([]string{"udp", args[1], "echo"}))
}

func TestBytesWrittenJustBeforeExitArrive(t *testing.T) {
	t.Parallel()
	listener := testnet.Node.Listen(t, "192.0.2.1:0")
	var received int64
	var done sync.WaitGroup
	done.Add(1)
	go serve(listener, func(conn *net.TCPConn) {
		defer done.Done()
		received, _ = io.Copy(io.Discard, conn)
	})
	want(t, "output", strings.TrimSpace(succeed(t, run(t, anySecret, "testnet:dial", "tcp", listener.Addr().String(), "write"))), "write")
	done.Wait()
	want(t, "bytes", received, 1<<20)
}

func TestAConnectThatIsGivenUpLeavesTheServerNoConnection(t *testing.T) {
	t.Parallel()
	listener := testnet.Node.Listen(t, "192.0.2.1:0")
	const giveUp = `
import socket, sys
with socket.socket() as s:
    s.setblocking(False)
    s.connect_ex(("192.0.2.1", int(sys.argv[1].split(":")[1])))
input()
`
	cmd := run(t, anySecret, "/usr/bin/python3", "-c", giveUp, listener.Addr().String())
	input, err := cmd.StdinPipe()
	testnet.Must(t, err)
	p := start(t, cmd)
	conn, err := listener.Accept()
	testnet.Must(t, err)
	// The relay would close it by itself after 30 s.
	testnet.Must(t, conn.SetDeadline(time.Now().Add(25*time.Second)))
	_, err = io.Copy(io.Discard, conn)
	testnet.Must(t, errors.Join(err, conn.Close()))
	fmt.Fprintln(input)
	want(t, "the status", p.wait().ExitStatus(), 0)
}

func TestWarnsOfAVirtualIPRangeThatTheMachineUses(t *testing.T) {
	t.Parallel()
	for flags, warns := range map[string]bool{"": true, " --virtual-ip-range 100.127.0.0/16": false} {
		cmd := command(t, "unshare", "--net", "sh", "-ec",
			"ip link set lo up; ip address add 198.18.0.1/30 dev lo; kloakctl run "+anySecret+flags+" -- true")
		_, stderr := finish(t, cmd, 0)
		want(t, fmt.Sprintf("a warning in %q", stderr), strings.Contains(stderr, "198.18.0.0/15 overlaps"), warns)
	}
}
