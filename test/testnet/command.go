package testnet

import (
	"bytes"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Command prepares a command that runs in the pod: in its namespaces and cgroup, with its
// resolv.conf and environment, and as user 0 without any capability. It dies with the pod.
func (p *Pod) Command(name string, args ...string) *exec.Cmd {
	cmd := p.inCgroup(roleCommand("enter", append([]string{strconv.Itoa(p.PID()), name}, args...)...))
	cmd.Stderr = nil
	return cmd
}

func (p *Pod) inCgroup(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir, cmd.Env = p.Dir, slices.Clone(p.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(p.cgroup.Fd())}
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
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, Patience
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
	if cmd.Stdout == nil {
		cmd.Stdout = &output
	}
	cmd.Stderr, cmd.WaitDelay, cmd.SysProcAttr.Setpgid = &output, time.Second, true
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
