package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/maps"
)

// load is a build that has passed the verifier, against the maps that it will use. Nothing of it
// is pinned or attached yet, so dropping it changes nothing.
type load struct {
	maps     map[string]*ebpf.Map
	fresh    map[string]bool // the maps that are new, or that replace one of another size
	replaced map[string]*ebpf.Map
	programs map[string]*ebpf.Program
}

// newLoad reuses the maps that are pinned in mapsDir, if that is not empty.
func newLoad(build *Build, mapsDir string) (*load, error) {
	ld := &load{
		maps: map[string]*ebpf.Map{}, fresh: map[string]bool{}, replaced: map[string]*ebpf.Map{},
		programs: map[string]*ebpf.Program{},
	}
	for name, spec := range build.pinnedMaps() {
		if err := ld.addMap(name, spec, mapsDir); err != nil {
			return nil, errors.Join(fmt.Errorf("map %s: %w", name, err), ld.Close())
		}
	}
	if err := ld.addPrograms(build.Specs); err != nil {
		return nil, errors.Join(err, ld.Close())
	}
	return ld, nil
}

func (ld *load) addMap(name string, spec *ebpf.MapSpec, mapsDir string) error {
	spec = spec.Copy()
	spec.Pinning = ebpf.PinNone
	var old *ebpf.Map
	err := fs.ErrNotExist
	if mapsDir != "" {
		old, err = ebpf.LoadPinnedMap(filepath.Join(mapsDir, name), nil)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return ld.newMap(name, spec)
	}
	if err != nil {
		return err
	}
	ld.maps[name] = old

	size := spec.MaxEntries
	spec.MaxEntries = old.MaxEntries()
	if err := spec.Compatible(old); err != nil {
		return fmt.Errorf("%w: this build cannot use the pinned one (%w). Use the release that pinned it, or run `kloakctl uninstall` first", maps.ErrLayout, err)
	}
	// A map that the programs write cannot be copied while they run, so it keeps its size.
	if size == old.MaxEntries() || !maps.IsSecretsMap(name) {
		return nil
	}
	if size < old.MaxEntries() {
		if entries, err := maps.CountEntries(old); err != nil || entries > int(size) {
			return err
		}
	}
	spec.MaxEntries = size
	ld.replaced[name] = old
	return ld.newMap(name, spec)
}

func (ld *load) newMap(name string, spec *ebpf.MapSpec) error {
	m, err := ebpf.NewMap(spec)
	if err != nil {
		return explainFailure(err)
	}
	ld.maps[name], ld.fresh[name] = m, true
	return nil
}

// fillResized runs as late as it can, since what the old programs count after it is lost.
func (ld *load) fillResized() error {
	for name, old := range ld.replaced {
		if err := maps.CopySecretsMap(name, old, ld.maps[name]); err != nil {
			return err
		}
	}
	return nil
}

// pinPrograms pins the programs in a directory of their own.
func (ld *load) pinPrograms(dir string) error {
	for name, program := range ld.programs {
		if err := pinAt(program, filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("pin program %s: %w", name, err)
		}
	}
	return nil
}

func (ld *load) Close() error {
	return errors.Join(closeAll(ld.maps), closeAll(ld.replaced), closeAll(ld.programs))
}
