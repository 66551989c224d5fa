package loader

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/maps"
)

// upgrade replaces the programs under live traffic. A rollback is the same thing.
//
// Until it ends, old and new programs run side by side, and a resized map exists twice. The copies
// stay equal, because no Sync can run before some later upgrade has ended.
func (l *Loader) upgrade(build *Build, current, next maps.Manifest) error {
	ld, err := newLoad(build, maps.Dir(l.pinDir))
	if err != nil {
		return err
	}
	defer drop(ld)
	if err := ld.fillResized(); err != nil {
		return err
	}
	reached("verified")

	// What either build has written may stay in the maps.
	next.OldestLayout = max(next.OldestLayout, current.OldestLayout)
	next.Upgrading = true
	if err := l.writeManifest(next); err != nil {
		return err
	}
	reached("marked")
	if err := l.switchTo(ld, build, next); err != nil {
		return fmt.Errorf("the upgrade stopped half way, where traffic goes on and the next start resumes it: %w", err)
	}
	next.Upgrading = false
	return l.writeManifest(next)
}

func (l *Loader) switchTo(ld *load, build *Build, next maps.Manifest) error {
	for name := range ld.fresh {
		if err := l.replacePin(ld.maps[name], filepath.Join(maps.Dir(l.pinDir), name)); err != nil {
			return fmt.Errorf("pin map %s: %w", name, err)
		}
		reached("pinned map " + name)
	}
	if err := ld.pinPrograms(l.path(programsDir, next.Programs)); err != nil {
		return err
	}
	reached("pinned programs")
	if err := l.open(build, next); err != nil {
		return err
	}
	pods, err := l.AttachedPods()
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if err := l.upgradePod(pod); err != nil {
			return fmt.Errorf("pod %s: %w", pod, err)
		}
	}
	if err := l.probes.Upgrade(); err != nil {
		return fmt.Errorf("probes: %w", err)
	}
	reached("swapped links")
	return l.retire(ld, next)
}

// upgradePod swaps the program behind each link, which is atomic. A program that is new in this
// build gets its link from the next AttachPod.
func (l *Loader) upgradePod(pod maps.PodID) error {
	dir := podLinksDir(l.pinDir, pod)
	names, err := namesIn(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		if hookIndex(l.hooks, name) >= 0 {
			err = l.swapLink(path, programOfPin(name))
		} else {
			err = removeLink(path)
		}
		if err != nil {
			return fmt.Errorf("link %s: %w", name, err)
		}
		reached("swapped link " + name)
	}
	return nil
}

func (l *Loader) swapLink(path, program string) error {
	pinned, err := link.LoadPinnedLink(path, nil)
	if err != nil {
		return err
	}
	defer drop(pinned)
	// ENOLINK: the interface or the cgroup is gone, and DetachPod will remove the pin.
	if err := pinned.Update(l.programs[program]); !errors.Is(err, unix.ENOLINK) {
		return err
	}
	return nil
}

// retire unpins what only other builds use.
func (l *Loader) retire(ld *load, next maps.Manifest) error {
	if err := removeOthers(maps.Dir(l.pinDir), func(name string) bool { return ld.maps[name] != nil }); err != nil {
		return err
	}
	reached("retired maps")
	if err := removeOthers(l.path(programsDir), func(name string) bool { return name == next.Programs }); err != nil {
		return err
	}
	reached("retired programs")
	return nil
}
