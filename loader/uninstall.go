package loader

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"getkloak.io/kloak/maps"
)

// Uninstall detaches and removes everything that Kloak has pinned in a directory, whatever its
// layout version, and nothing else. It fails with ErrLocked while an agent runs.
func Uninstall(pinDir string) error {
	if _, err := os.Stat(pinDir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := checkBPFFS(pinDir); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	lock, err := waitForLock(ctx, func() (*os.File, error) { return tryLock(pinDir) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer drop(lock)
	return removePins(pinDir)
}

// Uninstall is the function Uninstall for the holder of the lock. It closes the Loader.
func (l *Loader) Uninstall() error {
	l.attaching.Lock()
	defer l.attaching.Unlock()
	return errors.Join(removePins(l.pinDir), l.Close())
}

func removePins(pinDir string) error {
	if err := removeContents(pinDir); err != nil {
		return fmt.Errorf("uninstall from %s: %w", pinDir, err)
	}
	// The directory stays if it is a mount point or holds pins of others.
	_ = os.Remove(pinDir)
	return nil
}

func removeContents(pinDir string) error {
	pods, err := attachedPods(pinDir)
	if err != nil {
		return err
	}
	if len(pods) > 0 {
		build, err := BuiltIn()
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if err := detachPod(pinDir, pod, build.hooks()); err != nil {
				return err
			}
		}
	}
	// The manifest goes before the maps, so that a start after a killed uninstall begins afresh.
	for _, path := range []string{
		filepath.Join(pinDir, linksDir), filepath.Join(pinDir, probesDir), maps.ManifestPath(pinDir),
		filepath.Join(pinDir, programsDir), maps.Dir(pinDir), filepath.Join(pinDir, stagingDir),
	} {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}
