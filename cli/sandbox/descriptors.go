package sandbox

import (
	"os"
	"slices"
	"strconv"
	"syscall"

	"getkloak.io/kloak/cli/sandbox/confine"
)

// inheritedFiles gives the command's standard files, and keeps from it any open descriptor that
// leads past its mounts: a hidden file, or a directory.
func inheritedFiles(standard []*os.File, hide []confine.Hidden) ([]*os.File, error) {
	leaks := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && (info.IsDir() || info.Mode().IsRegular() && slices.ContainsFunc(hide, func(file confine.Hidden) bool {
			hidden, err := os.Stat(file.Path)
			return err == nil && os.SameFile(info, hidden)
		}))
	}
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return nil, err
	}
	files := slices.Clone(standard)
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if !leaks("/proc/self/fd/" + entry.Name()) {
			continue
		}
		if fd >= len(files) {
			syscall.CloseOnExec(fd)
		} else if files[fd], err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
			return nil, err
		}
	}
	return files, nil
}
