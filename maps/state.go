package maps

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/bpf"
)

// ErrNotInstalled means that a pin directory holds no maps.
var ErrNotInstalled = errors.New("no data plane is installed")

// State is the pinned maps of one installation. It is safe for concurrent use.
type State struct {
	dir  string
	maps map[string]*ebpf.Map

	syncing sync.Mutex
	mirror  *mirror
	isNew   bool
	// beforeWrite lets a test count the writes of a Sync, and stop it at any of them.
	beforeWrite func() error
}

// Dir gives the directory in which an installation's maps are pinned, each under its name.
func Dir(pinDir string) string { return filepath.Join(pinDir, "maps") }

// Open opens the maps that the loader has pinned.
func Open(pinDir string) (*State, error) {
	manifest, err := ReadManifest(pinDir)
	if err != nil {
		return nil, err
	}
	if err := manifest.Suits(LayoutVersion, OldestLayout); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(Dir(pinDir))
	if err != nil {
		return nil, openError(pinDir, err)
	}
	s := &State{dir: pinDir, maps: map[string]*ebpf.Map{}, beforeWrite: func() error { return nil }}
	for _, entry := range entries {
		m, err := ebpf.LoadPinnedMap(filepath.Join(Dir(pinDir), entry.Name()), nil)
		if errors.Is(err, fs.ErrNotExist) {
			continue // an upgrade has just retired it
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("open map %s: %w", entry.Name(), err), s.Close())
		}
		s.maps[entry.Name()] = m
	}
	// The readers look into these by key. Any other is checked for when it is scanned.
	for _, name := range []string{
		bpf.StateMapPods, bpf.StateMapSecrets, bpf.StateMapNameRules, bpf.StateMapCounters,
		bpf.NamesMapDnsConfig, bpf.NamesMapVirtualIps, bpf.PatchMapConnections,
	} {
		if s.maps[name] == nil {
			return nil, errors.Join(s.missing(name), s.Close())
		}
	}
	return s, nil
}

func (s *State) missing(name string) error {
	return fmt.Errorf("map %s is not pinned in %s: restart the agent, which makes it anew", name, s.dir)
}

// Map gives a pinned map by its name in C, or nil. The State owns it.
func (s *State) Map(name string) *ebpf.Map { return s.maps[name] }

// Close releases the handles. The maps stay pinned.
func (s *State) Close() error {
	var errs []error
	for _, m := range s.maps {
		errs = append(errs, m.Close())
	}
	return errors.Join(errs...)
}

func openError(pinDir string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w in %s: start the agent, or name its pin directory", ErrNotInstalled, pinDir)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("only root can read what is pinned in %s: %w", pinDir, err)
	}
	return fmt.Errorf("read what is pinned in %s: %w", pinDir, err)
}
