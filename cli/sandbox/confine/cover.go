package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// WithBindMounts adds the other paths under which bind mounts show the same files.
func WithBindMounts(files []Hidden) ([]Hidden, error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	var all []Hidden
	for _, file := range files {
		original, err := os.Lstat(file.Path)
		if err != nil {
			return nil, fmt.Errorf("hide a file from the command: %w", err)
		}
		all = append(all, file)
		for _, through := range mounts {
			if !isWithin(file.Path, through.Mountpoint) {
				continue
			}
			onDevice := filepath.Join(through.Root, strings.TrimPrefix(file.Path, through.Mountpoint))
			for _, m := range mounts {
				if m.Major != through.Major || m.Minor != through.Minor || !isWithin(onDevice, m.Root) {
					continue
				}
				path := filepath.Join(m.Mountpoint, strings.TrimPrefix(onDevice, m.Root))
				if other, err := os.Lstat(path); err == nil && path != file.Path && os.SameFile(original, other) {
					all = append(all, Hidden{path, file.Empty})
				}
			}
		}
	}
	return all, nil
}

func coverFiles(spec Spec) error {
	for path, contents := range spec.Replace {
		if err := cover(path, contents, 0o444); err != nil {
			return err
		}
	}
	for _, path := range spec.Sockets {
		info, err := os.Lstat(path)
		if err != nil || info.Mode().Type() != fs.ModeSocket || isWithin(path, spec.Share...) {
			continue
		}
		if err := cover(path, "", 0); err != nil {
			return err
		}
	}
	for _, file := range spec.Hide {
		if err := file.Cover(); err != nil {
			return err
		}
	}
	return nil
}

// Cover hides the file in this thread's mount namespace, which must be a sandbox's.
func (h Hidden) Cover() error {
	if h.Empty {
		return cover(h.Path, "", 0o444)
	}
	return cover(h.Path, "", 0)
}

// cover mounts a read-only file over a path, if the sandbox has that path.
func cover(path, contents string, mode fs.FileMode) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	file, err := os.CreateTemp("/dev", "cover")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(contents)
	if err := errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		return err
	}
	if err := bindReadOnly(file.Name(), path); !errors.Is(err, unix.ENOENT) { // gone meanwhile
		return err
	}
	return nil
}
