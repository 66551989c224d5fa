package testnet

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Command prepares a command that runs in the pod: in its network namespace and cgroup, with its
// resolv.conf and environment, and as user 0 without any capability. It dies with the pod.
func (p *Pod) Command(name string, args ...string) *exec.Cmd {
	cmd := roleCommand("enter", append([]string{p.Path(), p.resolvConf(), name}, args...)...)
	cmd.Stderr, cmd.Dir, cmd.Env = nil, p.Dir, slices.Clone(p.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Unshareflags: syscall.CLONE_NEWNS,
		UseCgroupFD:  true,
		CgroupFD:     int(p.cgroup.Fd()),
	}
	return cmd
}

// Program is Command for a function that was given to [Register].
func (p *Pod) Program(name string, args ...string) *exec.Cmd {
	return p.Command(rolePrefix+name, args...)
}

// Run runs a command in the pod, as [Output] does.
func (p *Pod) Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	return Output(t, p.Command(name, args...))
}

// Output runs a command and returns its standard output. It ends the test if the command fails or
// outlasts [Patience].
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	Must(t, cmd.Start())
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%.300s: %v\n%.2000s%.4000s", strings.Join(cmd.Args, " "), err, &stdout, &stderr)
	}
	return stdout.String()
}

// Start runs a command in the namespace until the test ends, and logs its output if the test fails.
func (ns Namespace) Start(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	var output Buffer
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay, cmd.SysProcAttr.Setpgid = &output, &output, time.Second, true
	Must(t, ns.Do(cmd.Start))
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		if text := output.String(); t.Failed() && text != "" {
			t.Logf("%s said:\n%.4000s", cmd.Args[0], text)
		}
	})
}

// Buffer collects output that is read while it is still being written.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// enter does what a container runtime does between fork and exec.
func enter(args []string) error {
	namespace, resolv, argv := args[0], args[1], args[2:]
	fd, err := unix.Open(namespace, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", namespace, err)
	}
	err = errors.Join(
		unix.Setns(fd, unix.CLONE_NEWNET),
		bind(resolv, resolvConf),
		unix.Unmount(BPFFS, unix.MNT_DETACH),
		dropCapabilities(),
	)
	if err != nil {
		return fmt.Errorf("enter %s: %w", namespace, err)
	}
	path := Self
	if !strings.HasPrefix(argv[0], rolePrefix) {
		if path, err = exec.LookPath(argv[0]); err != nil {
			return err
		}
	}
	return fmt.Errorf("execute %s: %w", path, unix.Exec(path, argv, os.Environ()))
}

func dropCapabilities() error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			break
		}
		if err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}
