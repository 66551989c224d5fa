package testnet

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Namespace is a network namespace, under the name that `ip netns` knows it by on the node.
type Namespace struct{ Name string }

// Path is the file that holds the namespace.
func (ns Namespace) Path() string { return "/run/netns/" + ns.Name }

// Do calls f on a thread that is in the namespace. Sockets that f opens and commands that it starts
// are there too, with the test's privileges. Goroutines that it starts are not.
func (ns Namespace) Do(f func() error) error {
	target, err := netns.GetFromPath(ns.Path())
	if err != nil {
		return fmt.Errorf("open namespace %s: %w", ns.Name, err)
	}
	defer func() { _ = target.Close() }()
	return onBorrowedThread(func() error {
		if err := netns.Set(target); err != nil {
			return fmt.Errorf("enter namespace %s: %w", ns.Name, err)
		}
		return f()
	})
}

// onBorrowedThread lets f move its thread to another network namespace, and moves it back.
func onBorrowedThread(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer func() {
		if err := errors.Join(netns.Set(home), home.Close()); err != nil {
			panic(fmt.Sprintf("return a thread to its network namespace: %v", err))
		}
	}()
	return f()
}

func (ns Namespace) create() error {
	err := onBorrowedThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("create namespace %s: %w", ns.Name, err)
		}
		return bind("/proc/thread-self/ns/net", ns.Path())
	})
	if err != nil {
		return err
	}
	return ns.prepare()
}

// prepare undoes what a namespace inherits from the machine, and makes addresses usable at once.
func (ns Namespace) prepare() error {
	return errors.Join(
		ns.Sysctl("ipv4/conf/all/rp_filter=0", "ipv4/conf/default/rp_filter=0", "ipv4/ip_forward=0",
			"ipv6/conf/all/accept_dad=0", "ipv6/conf/default/accept_dad=0"),
		ns.IP("link set lo up"),
	)
}

// Sysctl applies settings such as "ipv4/ip_forward=1", named from /proc/sys/net.
func (ns Namespace) Sysctl(settings ...string) error {
	return ns.Do(func() error {
		for _, setting := range settings {
			name, value, _ := strings.Cut(setting, "=")
			if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0); err != nil {
				return err
			}
		}
		return nil
	})
}

// IP runs commands of ip(8), one to a line.
func (ns Namespace) IP(format string, args ...any) error {
	return ns.tool(fmt.Sprintf(format, args...)+"\n", "ip", "-batch", "-")
}

// Nft loads an nftables script.
func (ns Namespace) Nft(format string, args ...any) error {
	return ns.tool(fmt.Sprintf(format, args...)+"\n", "nft", "-f", "-")
}

func (ns Namespace) tool(input, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Stdin = strings.NewReader(input)
	return ns.Do(func() error {
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s in %s: %w\n%s%s", cmd, ns.Name, err, input, output)
		}
		return nil
	})
}

// Listen listens for TCP connections until the test ends.
func (ns Namespace) Listen(t testing.TB, address string) (listener net.Listener) {
	t.Helper()
	Must(t, ns.Do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}
