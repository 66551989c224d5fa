// Package probes puts the key probes on the files that pods run, and takes them off again.
//
// A probe belongs to an inode, so pods that share an image layer share it. It is pinned, and goes
// on capturing while no process looks after it. A Watcher finds the files that pods run.
package probes

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/loader/hooks"
	"getkloak.io/kloak/maps"
)

// Installation is the loaded data plane, as the loader has it.
type Installation interface {
	Program(name string) *ebpf.Program
	State() *maps.State
}

// Probes is the one writer of an installation's probes. It is safe for concurrent use.
type Probes struct {
	dir      string
	plane    Installation
	analyses analyses

	pinning       sync.Mutex
	lastUsed      map[fileID]time.Time
	useCounts     map[maps.PodID]int // of the uses that this process has recorded
	lastProgram   *ebpf.Program
	lastProgramID ebpf.ProgramID

	watching sync.Mutex
	watchers []*Watcher
	notices  *notices
}

// New manages the probes that are pinned in a directory, which it creates when it needs it.
func New(dir string, plane Installation) *Probes {
	return &Probes{
		dir: dir, plane: plane, analyses: newAnalyses(),
		lastUsed: map[fileID]time.Time{}, useCounts: map[maps.PodID]int{},
	}
}

// AttachFile probes a file for every process that maps it, until the last pod that it was attached
// for is released. It is no error if the file has no TLS, or is no program.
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
		err = p.pin(pod, t, at)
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

// Upgrade moves each probe to the installation's program. It may be cut short and run again. A
// probe whose file cannot be found keeps the old program, which writes to the same maps, until the
// file is next seen.
func (p *Probes) Upgrade() error {
	return p.eachEntry(func(e entry) error {
		for _, at := range e.uses() {
			file, ok := p.reopen(e, at)
			if !ok {
				continue
			}
			defer drop(file)
			if t, _ := p.examine(file); t != nil { // otherwise it has changed, and runs no more
				return p.pinLink(e, t)
			}
		}
		return nil
	})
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
	return errors.Join(errs...)
}

func (p *Probes) currentWatchers() []*Watcher {
	p.watching.Lock()
	defer p.watching.Unlock()
	return slices.Clone(p.watchers)
}

// link attaches the program to a file's hooks, for one process or, if pid is 0, for all.
func (p *Probes) link(file *os.File, list []hooks.Hook, pid int) (link.Link, error) {
	defer runtime.KeepAlive(file)
	executable, err := link.OpenExecutable(pathOf(file))
	if err != nil {
		return nil, err
	}
	options := link.UprobeMultiOptions{PID: uint32(pid)}
	for _, hook := range list {
		options.Addresses = append(options.Addresses, hook.Offset)
		options.Cookies = append(options.Cookies, uint64(hook.Kind))
	}
	return executable.UprobeMulti(nil, p.plane.Program(bpf.KeysProgProbe), &options)
}

// drop closes what was only read, or is only a handle.
func drop(c interface{ Close() error }) { _ = c.Close() }
