package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/audit"
	"getkloak.io/kloak/sandbox"
	"getkloak.io/kloak/sandbox/namespace"
)

// auditLog is the file of --audit-log, if that is given.
type auditLog struct{ file *os.File }

// openAuditLog also hides the file from the command, which could otherwise edit its own record.
func openAuditLog(c *cli.Context, caller sandbox.User, config *sandbox.Config) (auditLog, error) {
	if !c.IsSet("audit-log") {
		return auditLog{}, nil
	}
	path := c.String("audit-log")
	if path == audit.StandardOutput {
		return auditLog{os.Stdout}, nil
	}
	flags := os.O_WRONLY | os.O_APPEND | os.O_CREATE
	isDevice := strings.HasPrefix(path, "/dev/std")
	// An earlier command may have left a link to a file of the user's that it could not write.
	if !isDevice {
		flags |= unix.O_NOFOLLOW
	}
	file, err := openAs(caller, path, flags)
	if err != nil {
		return auditLog{}, fmt.Errorf("--audit-log: %w; name a file that you may write, and no symbolic link", err)
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && !isDevice {
		config.Files = append(config.Files, sandbox.File{Path: path})
	}
	return auditLog{file}, nil
}

// openAs opens a file with a user's rights, and makes it that user's.
func openAs(user sandbox.User, path string, flags int) (file *os.File, err error) {
	groups := make([]int, len(user.Groups))
	for i, group := range user.Groups {
		groups[i] = int(group)
	}
	// These calls concern only the thread.
	err = namespace.OnOwnThread(func() error {
		if err = cmp.Or(unix.Setgroups(groups), unix.Setfsgid(int(user.Gid)), unix.Setfsuid(int(user.Uid))); err == nil {
			file, err = os.OpenFile(path, flags, 0o600)
		}
		return err
	})
	return file, err
}

// run runs the sandbox's command, and records all that it does.
func (l auditLog) run(s *sandbox.Sandbox) (syscall.WaitStatus, error) {
	if l.file == nil {
		return s.Run()
	}
	state, err := maps.Open(s.PinDir)
	if err != nil {
		return 0, err
	}
	defer state.Close()
	record, err := audit.Start(state, audit.Options{Output: l.file, Warn: warn})
	if err != nil {
		return 0, err
	}
	status, err := s.Run()
	return status, errors.Join(err, record.Finish())
}

func (l auditLog) Close() error {
	if l.file == nil || l.file == os.Stdout {
		return nil
	}
	return l.file.Close()
}
