package machine

import (
	"errors"
	"fmt"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Address is the machine's own address. It is on the loopback interface.
const Address = "192.0.2.1"

// runInit is PID 1: it sets the machine up, starts the tests and reaps orphans until they end.
func runInit() (int, error) {
	if err := mountAll(); err != nil {
		return 0, err
	}
	if err := AddAddress(Address); err != nil {
		return 0, err
	}
	tests := nextStage("tests")
	tests.Env = append(tests.Env, "TMPDIR=/run/tmp")
	if err := tests.Start(); err != nil {
		return 0, err
	}
	if err := unix.Chroot(Root); err != nil {
		return 0, fmt.Errorf("change root: %w", err)
	}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, fmt.Errorf("wait for the tests: %w", err)
		}
		if pid == tests.Process.Pid {
			return status.ExitStatus(), nil
		}
	}
}

func mountAll() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	for _, m := range []struct{ kind, target string }{
		{"proc", "/proc"},
		{"tmpfs", "/run"},
		{"tmpfs", "/run/tmp"},
		{"tmpfs", Root},
		{"proc", Root + "/proc"},
		{"bpf", Root + "/sys/fs/bpf"},
		{"cgroup2", Root + "/sys/fs/cgroup"},
		{"tmpfs", Root + "/run"},
		{"tmpfs", Root + "/var"},
	} {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.kind, m.target, m.kind, 0, ""); err != nil {
			return fmt.Errorf("mount %s on %s: %w", m.kind, m.target, err)
		}
	}
	// Absolute, as on most distributions: it leads astray whoever follows it from another root.
	return os.Symlink("/run", Root+"/var/run")
}

// AddAddress gives the machine one more IPv4 address, for a server of the tests.
func AddAddress(address string) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	parsed, err := netlink.ParseAddr(address + "/32")
	if err != nil {
		return err
	}
	return errors.Join(netlink.LinkSetUp(loopback), netlink.AddrAdd(loopback, parsed))
}
