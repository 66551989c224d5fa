package probes

import (
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"runtime"

	"getkloak.io/kloak/loader/hooks"
)

// target is an open program or library, and what is in it.
type target struct {
	file    *os.File
	id      fileID
	device  uint64 // of the filesystem that really has it
	version version
	report  hooks.Report

	onOverlay bool
	inImage   bool // in a lower layer of that overlay, where nothing writes
}

// hooksDigest differs whenever a probe for the file's old contents would be wrong for its new.
func (t *target) hooksDigest() string { return digest(t.report.Hooks()) }

func digest(value any) string {
	sum := sha256.Sum256(fmt.Append(nil, value))
	return fmt.Sprintf("%x", sum[:12])
}

// examine analyses a file unless that has been done. It gives nil for what is no ELF file. One for
// another architecture has no stacks, but may run, and must lose the probes of earlier contents.
func (p *Probes) examine(file *os.File) (*target, error) {
	var magic [len(elf.ELFMAG)]byte
	if n, _ := file.ReadAt(magic[:], 0); string(magic[:n]) != elf.ELFMAG { // what cannot be read cannot run
		return nil, nil
	}
	answer, err := p.identify(file, 0)
	if err != nil {
		return nil, err
	}
	version, err := versionOf(file)
	if err != nil {
		return nil, err
	}
	identity := answer.Identity
	report, err := p.analyses.of(contents{identity.Device, identity.Number, version}, file)
	if errors.Is(err, hooks.ErrNotProgram) || err == nil && report.Arch != runtime.GOARCH {
		report, err = hooks.Report{}, nil
	}
	if err != nil {
		return nil, version.unlessWritten(file, err)
	}
	t := &target{file: file, id: idOf(identity), device: identity.Device, version: version, report: report}
	if t.onOverlay, err = isOnOverlay(file); err != nil {
		return nil, err
	}
	t.inImage = t.onOverlay && answer.IsReadOnly != 0
	return t, nil
}
