package loader

import (
	"path/filepath"

	"getkloak.io/kloak/loader/probes"
)

// The types of package probes that callers of the loader meet.
type (
	// Probes attaches and releases key probes.
	Probes = probes.Probes
	// Probe is a file with TLS that pods use.
	Probe = probes.Probe
	// Watcher probes what pods execute or map.
	Watcher = probes.Watcher
	// WatchOptions says how a Watcher probes.
	WatchOptions = probes.WatchOptions
)

// Probes gives the installation's key probes. The Loader owns them.
func (l *Loader) Probes() *Probes { return l.probes }

// ListProbes reads the pinned probes. It needs no lock, so it works beside an agent.
func ListProbes(pinDir string) ([]Probe, error) {
	return probes.List(filepath.Join(pinDir, probesDir))
}
