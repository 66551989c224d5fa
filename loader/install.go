package loader

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/maps"
)

// reached is called between the steps of an install or an upgrade, so that a test can stop there.
var reached = func(string) {}

func (l *Loader) install(opts Options) error {
	next := maps.Manifest{
		Layout: opts.Build.Layout, OldestLayout: opts.Build.OldestLayout, Version: opts.Version,
		Build: opts.Build.Digest(), Programs: fmt.Sprintf("%016x", rand.Uint64()),
	}
	current, err := maps.ReadManifest(l.pinDir)
	if err == nil {
		err = current.Suits(next.Layout, next.OldestLayout)
	}
	switch {
	case errors.Is(err, maps.ErrNotInstalled):
		l.outcome = Installed
		err = l.installFirst(opts.Build, next)
	case err != nil:
		return err
	case current.Build == next.Build && !current.Upgrading && l.hasAllPins(opts.Build, current):
		l.outcome = Adopted
		err = l.adopt(opts.Build, current, opts.Version)
	default:
		l.outcome = Upgraded
		err = l.upgrade(opts.Build, current, next)
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(l.path(stagingDir))
}

// installFirst builds everything aside and renames it into place. The manifest comes last: until
// it is there, nothing is installed.
func (l *Loader) installFirst(build *Build, manifest maps.Manifest) error {
	if err := removeContents(l.pinDir); err != nil {
		return fmt.Errorf("clear what an earlier install left: %w", err)
	}
	ld, err := newLoad(build, "")
	if err != nil {
		return err
	}
	defer drop(ld)
	staging := l.path(stagingDir)
	for name, m := range ld.maps {
		if err := pinAt(m, filepath.Join(maps.Dir(staging), name)); err != nil {
			return fmt.Errorf("pin map %s: %w", name, err)
		}
	}
	if err := ld.pinPrograms(filepath.Join(staging, programsDir, manifest.Programs)); err != nil {
		return err
	}
	reached("staged")
	names, err := namesIn(staging)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Rename(filepath.Join(staging, name), l.path(name)); err != nil {
			return err
		}
		reached("renamed " + name)
	}
	if err := l.writeManifest(manifest); err != nil {
		return err
	}
	if err := l.open(build, manifest); err != nil {
		return err
	}
	l.state.NoteNew()
	return nil
}

// hasAllPins is false if someone has removed one. An upgrade to the same build then makes it anew.
func (l *Loader) hasAllPins(build *Build, manifest maps.Manifest) bool {
	return hasAll(maps.Dir(l.pinDir), build.pinnedMaps()) && hasAll(l.path(programsDir, manifest.Programs), build.programs())
}

func (l *Loader) adopt(build *Build, manifest maps.Manifest, version string) error {
	if manifest.Version != version {
		manifest.Version = version
		if err := l.writeManifest(manifest); err != nil {
			return err
		}
	}
	return l.open(build, manifest)
}

// open takes handles on what is pinned.
func (l *Loader) open(build *Build, manifest maps.Manifest) (err error) {
	l.programs = map[string]*ebpf.Program{}
	for name := range build.programs() {
		program, err := ebpf.LoadPinnedProgram(l.path(programsDir, manifest.Programs, name), nil)
		if err != nil {
			return fmt.Errorf("open program %s: %w", name, err)
		}
		l.programs[name] = program
	}
	l.state, err = maps.Open(l.pinDir)
	return err
}

func (l *Loader) writeManifest(manifest maps.Manifest) error {
	m, err := manifest.NewMap()
	if err == nil {
		defer drop(m)
		err = l.replacePin(m, maps.ManifestPath(l.pinDir))
	}
	if err != nil {
		return fmt.Errorf("write the manifest: %w", err)
	}
	return nil
}

// rehearse finds out, without the lock and changing nothing, whether an install would be refused.
func rehearse(opts Options) error {
	mapsDir := ""
	if current, err := maps.ReadManifest(opts.PinDir); err == nil {
		if err := current.Suits(opts.Build.Layout, opts.Build.OldestLayout); err != nil || current.Build == opts.Build.Digest() {
			return err
		}
		mapsDir = maps.Dir(opts.PinDir)
	}
	ld, err := newLoad(opts.Build, mapsDir)
	if err != nil {
		return err
	}
	return ld.Close()
}
