package loader

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

type pinnable interface{ Pin(path string) error }

// pinAt pins an object, and makes its directory if need be.
func pinAt(object pinnable, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return object.Pin(path)
}

// replacePin puts an object at a path in one step, whether or not another is there.
func (l *Loader) replacePin(object pinnable, path string) error {
	staged := l.path(stagingDir, "pin")
	if err := os.RemoveAll(staged); err != nil {
		return err
	}
	if err := pinAt(object, staged); err != nil {
		return err
	}
	return os.Rename(staged, path)
}

// namesIn lists a directory, which need not exist.
func namesIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func hasAll[T any](dir string, names map[string]T) bool {
	for name := range names {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return false
		}
	}
	return true
}

// removeOthers empties a directory of all that is not to be kept.
func removeOthers(dir string, keep func(name string) bool) error {
	names, err := namesIn(dir)
	for _, name := range names {
		if !keep(name) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return err
}

func closeAll[T io.Closer](handles map[string]T) error {
	var errs []error
	for _, handle := range handles {
		errs = append(errs, handle.Close())
	}
	return errors.Join(errs...)
}

// drop closes a handle through which nothing was written, so that closing it cannot lose anything.
func drop(handle io.Closer) { _ = handle.Close() }
