// Package probes puts the key probes on the files that pods run, and takes them off again.
//
// A probe belongs to an inode, and knows nothing of what is written there later. A file of an image
// never changes, so its probe is pinned for all processes, and goes on capturing while no process
// looks after it. Any other file is probed for all only while this process runs, and has a pinned
// probe for each process that runs it. A Watcher finds the files that pods run.
package probes

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/maps"
)

// Installation is the loaded data plane, as the loader has it.
type Installation interface {
	Program(name string) *ebpf.Program
	State() *maps.State
}

// Probes is the one writer of an installation's probes. It is safe for concurrent use.
type Probes struct {
	dir          string
	plane        Installation
	kernel       kernel
	analyses     analyses
	attachments  attachments
	eventProgram eventProgram

	pinning       sync.Mutex
	held          map[fileID]*attachment // for all processes, of the files that can be written over
	writes        writes
	letGo         sync.WaitGroup // of attachments that are ending
	lastUsed      map[fileID]time.Time
	useCounts     map[maps.PodID]int // of the uses that this process has recorded
	lastProgram   *ebpf.Program
	lastProgramID ebpf.ProgramID

	watching sync.Mutex
	watchers []*Watcher
	notices  *notices
}

// kernel says how this kernel's multi-uprobe links behave. Distributions take fixes back to older
// kernels, so a version would not tell.
type kernel struct {
	filtersByProcess, remembersInodes func() bool
}

// New manages the probes that are pinned in a directory, which it creates when it needs it.
func New(dir string, plane Installation) *Probes {
	p := &Probes{
		dir: dir, plane: plane, analyses: newAnalyses(), held: map[fileID]*attachment{},
		attachments: attachments{byFile: map[fileID]map[*attachment]bool{}},
		lastUsed:    map[fileID]time.Time{}, useCounts: map[maps.PodID]int{},
	}
	p.kernel = kernel{sync.OnceValue(p.multiFiltersByProcess), sync.OnceValue(multiRemembersInodes)}
	return p
}

// AttachFile pins a file's probe for every process that maps it, until the last pod that it was
// attached for is released. The caller vouches that the file is not written over until then. It is
// no error if the file has no TLS, or is no program.
func (p *Probes) AttachFile(pod maps.PodID, path string) error {
	return p.attachAt(pod, place{Path: path})
}

func (p *Probes) attachAt(pod maps.PodID, at place) error {
	file, err := at.open()
	if err != nil {
		return err
	}
	defer drop(file)
	t, err := p.examine(file)
	if t != nil {
		p.pinning.Lock()
		defer p.pinning.Unlock()
		err = t.version.unlessWritten(file, p.pin(pod, t, at))
	}
	if err != nil {
		return fmt.Errorf("probe %s: %w", at.Path, err)
	}
	return nil
}

// Release stops watching a pod, and takes off the probes that no other pod uses.
func (p *Probes) Release(pod maps.PodID) error {
	for _, w := range p.currentWatchers() {
		w.forget(pod)
	}
	return p.eachEntry(func(e entry) error { return p.dropUse(e, pod) })
}

// Close stops the watchers. Pinned probes stay.
func (p *Probes) Close() error {
	var errs []error
	for _, w := range p.currentWatchers() {
		errs = append(errs, w.Close())
	}
	p.watching.Lock()
	notices := p.notices
	p.notices = nil
	p.watching.Unlock()
	if notices != nil {
		errs = append(errs, notices.Close())
	}
	p.endHeld()
	return errors.Join(append(errs, p.eventProgram.Close())...)
}

func (p *Probes) currentWatchers() []*Watcher {
	p.watching.Lock()
	defer p.watching.Unlock()
	return slices.Clone(p.watchers)
}

// drop closes what was only read, or is only a handle.
func drop(c interface{ Close() error }) { _ = c.Close() }
