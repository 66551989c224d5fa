package testnet

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// enter joins the namespaces of a process and executes a command, as a container runtime does.
func enter(args []string) error {
	pid, pidErr := strconv.Atoi(args[0])
	pidfd, openErr := unix.PidfdOpen(pid, 0)
	dir, dirErr := os.Getwd()
	err := errors.Join(pidErr, openErr, dirErr,
		// A thread that shares its working directory may not change its mount namespace.
		unix.Unshare(unix.CLONE_FS),
		unix.Setns(pidfd, unix.CLONE_NEWNET|unix.CLONE_NEWNS),
		unix.Chdir(dir),
	)
	if err != nil {
		return fmt.Errorf("enter the pod: %w", err)
	}
	return execConfined(args[1:])
}

func execConfined(argv []string) (err error) {
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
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
