package testnet

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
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

var addsIPv6 = regexp.MustCompile(`address add ([0-9a-f]*:[0-9a-f:]+)\S* dev (\S+)`)

// IP runs commands of ip(8), one to a line. The addresses that they add work when it returns.
func (ns Namespace) IP(format string, args ...any) error {
	commands := fmt.Sprintf(format, args...) + "\n"
	if err := ns.tool(commands, "ip", "-batch", "-"); err != nil {
		return err
	}
	for _, added := range addsIPv6.FindAllStringSubmatch(commands, -1) {
		if err := ns.Do(func() error { return awaitLocalRoute(net.ParseIP(added[1]), added[2]) }); err != nil {
			return fmt.Errorf("%s in %s: %w", added[0], ns.Name, err)
		}
	}
	return nil
}

// awaitLocalRoute waits for the kernel's worker that finishes an IPv6 address, even with `nodad`.
func awaitLocalRoute(addr net.IP, device string) error {
	link, err := netlink.LinkByName(device)
	if err != nil {
		return err
	}
	local := &netlink.Route{Table: unix.RT_TABLE_LOCAL, Dst: netlink.NewIPNet(addr), LinkIndex: link.Attrs().Index}
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		routes, err := netlink.RouteListFiltered(netlink.FAMILY_V6, local, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_DST|netlink.RT_FILTER_OIF)
		if len(routes) > 0 {
			return nil
		}
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return err
		}
	}
	return errors.New("the address got no local route")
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
