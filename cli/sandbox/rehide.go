package sandbox

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/cli/sandbox/confine"
	"getkloak.io/kloak/cli/sandbox/namespace"
)

// keepHidden covers a file again when it is replaced from outside, as editors do on saving: the
// kernel drops a mount whose mount point is renamed over. The new file is readable until then.
func (s *Sandbox) keepHidden(files []confine.Hidden) error {
	if len(files) == 0 {
		return nil
	}
	mounts, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", s.process.Pid))
	if err != nil {
		return err
	}
	s.closers = append(s.closers, mounts)
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return fmt.Errorf("watch the files that hold values: %w", err)
	}
	changes := os.NewFile(uintptr(fd), "inotify")
	s.closers = append(s.closers, changes)
	for _, file := range files {
		if _, err := unix.InotifyAddWatch(fd, filepath.Dir(file.Path), unix.IN_CREATE|unix.IN_MOVED_TO); err != nil {
			return fmt.Errorf("watch %s: %w", file.Path, err)
		}
	}

	go func() {
		for events := make([]byte, 16<<10); ; {
			if _, err := changes.Read(events); err != nil {
				return
			}
			for _, file := range files {
				s.hideAgain(file, mounts)
			}
		}
	}()
	return nil
}

func (s *Sandbox) hideAgain(file confine.Hidden, mounts *os.File) {
	outside, outsideErr := os.Stat(file.Path)
	inside, insideErr := os.Stat(fmt.Sprintf("/proc/%d/root%s", s.process.Pid, file.Path))
	if outsideErr != nil || insideErr != nil || !os.SameFile(outside, inside) {
		return
	}
	err := namespace.OnOwnThread(func() error {
		// A thread that shares its working directory may not change its mount namespace.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := unix.Setns(int(mounts.Fd()), unix.CLONE_NEWNS); err != nil {
			return err
		}
		return file.Cover()
	})
	if err != nil {
		s.config.Log.Error("a file that holds values was replaced and cannot be hidden again, so the command is ended", "file", file.Path, "error", err)
		_ = s.process.Kill() // it may have ended already
		return
	}
	s.config.Log.Warn("a file that holds values was replaced, and the command could read it for a moment", "file", file.Path)
}
