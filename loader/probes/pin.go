package probes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
)

// FilesPerPodMax bounds the kernel memory that a pod can take up by making programs.
const FilesPerPodMax = 4096

// Apart from eachEntry, the functions in this file need p.pinning.

func (p *Probes) entryOf(t *target) entry { return entry(filepath.Join(p.dir, string(t.id))) }

// record notes that a pod uses a file with TLS.
func (p *Probes) record(pod maps.PodID, t *target, at place) error {
	e := p.entryOf(t)
	isNew := !e.read(useNote(pod), new(place))
	if isNew && p.useCounts[pod] >= FilesPerPodMax {
		return fmt.Errorf("the pod has reached the limit of %d files with TLS; delete those that it no longer runs", FilesPerPodMax)
	}
	if err := e.write(useNote(pod), at); err != nil {
		return err
	}
	if isNew {
		p.useCounts[pod]++
	}
	p.lastUsed[t.id] = time.Now()
	return e.write(stacksNote, summarize(t.report))
}

// pin records a use and makes sure of the link. In that order, a crash leaves no link without a use.
func (p *Probes) pin(pod maps.PodID, t *target, at place) error {
	e := p.entryOf(t)
	if len(t.report.Stacks) == 0 {
		// It may have had some before it was written over.
		err := p.pinLink(e, t)
		for user := range e.uses() {
			err = errors.Join(err, p.dropUse(e, user))
		}
		return err
	}
	if err := p.record(pod, t, at); err != nil {
		return err
	}
	return p.pinLink(e, t)
}

// pinLink leaves the entry with one link, for the file's hooks and the installation's program.
func (p *Probes) pinLink(e entry, t *target) error {
	sameHooks, sameVersion := linkPrefix+t.hooksDigest()+"-", "-"+digest(t.version)
	pinned := e.names(linkPrefix)
	// A probe for other contents would put a breakpoint in the middle of an instruction.
	for _, name := range pinned {
		if !strings.HasPrefix(name, sameHooks) && !strings.HasSuffix(name, sameVersion) {
			if err := unpinAndWait(e.path(name)); err != nil {
				return fmt.Errorf("take off the probes for the file's earlier contents: %w", err)
			}
		}
	}

	program, err := p.programID()
	if err != nil {
		return err
	}
	wanted := fmt.Sprint(sameHooks, program, "-")
	isWanted := func(name string) bool { return strings.HasPrefix(name, wanted) }
	if list := t.report.Hooks(); list != nil && !slices.ContainsFunc(pinned, isWanted) {
		attached, err := p.link(t.file, list, 0)
		if err != nil {
			return err
		}
		defer drop(attached)
		if err := attached.Pin(e.path(fmt.Sprint(sameHooks, program, sameVersion))); err != nil {
			return err
		}
	}
	// The new goes on before the old comes off, since capturing a key twice is harmless.
	for _, name := range slices.DeleteFunc(pinned, isWanted) {
		err = errors.Join(err, os.RemoveAll(e.path(name)))
	}
	return err
}

// programID asks the kernel once for each program, since the answer has all its instructions too.
func (p *Probes) programID() (ebpf.ProgramID, error) {
	if program := p.plane.Program(bpf.KeysProgProbe); program != p.lastProgram {
		info, err := program.Info()
		if err != nil {
			return 0, err
		}
		p.lastProgram = program
		p.lastProgramID, _ = info.ID()
	}
	return p.lastProgramID, nil
}

// unpinAndWait returns once a link is gone. The kernel frees an unpinned link in the background.
func unpinAndWait(path string) error {
	pinned, err := link.LoadPinnedLink(path, nil)
	if err != nil {
		return err
	}
	info, err := pinned.Info()
	if err := errors.Join(err, pinned.Unpin(), pinned.Close()); err != nil {
		return err
	}
	const pause = 50 * time.Millisecond
	for range 200 {
		remaining, err := link.NewFromID(info.ID)
		if err == nil {
			drop(remaining)
		}
		// Also after the last look: the id goes just before the breakpoints do.
		time.Sleep(pause)
		if errors.Is(err, os.ErrNotExist) {
			return nil
		}
	}
	return fmt.Errorf("some process holds link %d open", info.ID)
}

func (p *Probes) dropUse(e entry, pod maps.PodID) error {
	switch err := os.Remove(e.path(useNote(pod))); {
	case err == nil:
		if p.useCounts[pod]--; p.useCounts[pod] <= 0 {
			delete(p.useCounts, pod)
		}
	case !errors.Is(err, os.ErrNotExist):
		return err
	}
	if len(e.names(usePrefix)) > 0 {
		return nil
	}
	delete(p.lastUsed, e.id())
	return os.RemoveAll(string(e))
}

// eachEntry calls f for every entry, with p.pinning held.
func (p *Probes) eachEntry(f func(entry) error) error {
	p.pinning.Lock()
	defer p.pinning.Unlock()
	entries, err := entriesIn(p.dir)
	for _, e := range entries {
		err = errors.Join(err, f(e))
	}
	return err
}
