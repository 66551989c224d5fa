// Package machine gives a test binary a machine of its own: network, mount, PID and cgroup
// namespaces, with no uplink. Whatever runs, is mounted or is pinned there ends with the tests.
//
//	go test ── test binary ── PID 1, whose root is Root ── test binary, running the tests
package machine

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// Root is the root filesystem of the machine's PID 1, and so what /proc/1/root and host paths
// stand for. It has its own /proc, /run, /sys/fs/bpf and /sys/fs/cgroup, and no programs.
const Root = "/run/node"

const stageVariable = "CLUSTER_TEST_STAGE"

// Main calls run inside a new machine, and exits with its result. Call it from TestMain.
func Main(run func() int) {
	var code int
	var err error
	switch os.Getenv(stageVariable) {
	case "":
		code, err = boot()
	case "init":
		code, err = runInit()
	default:
		code = run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "test machine:", err)
		code = 1
	}
	os.Exit(code)
}

func nextStage(stage string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVariable+"="+stage)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func boot() (code int, err error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("these tests need root: run them with scripts/test-cluster.sh")
	}
	cgroup, err := newCgroup()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, cgroup.Close(), RemoveCgroup(cgroup.Name())) }()

	// The parent-death signal follows the thread that started the child.
	runtime.LockOSThread()
	cmd := nextStage("init")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWCGROUP,
		UseCgroupFD: true,
		CgroupFD:    int(cgroup.Fd()),
		Pdeathsig:   syscall.SIGKILL,
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("start PID 1: %w", err)
	}
	go func() {
		<-signals
		_ = cmd.Process.Kill()
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}
