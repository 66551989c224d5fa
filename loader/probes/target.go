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
	version version
	report  hooks.Report
}

// hooksDigest differs whenever a probe for the file's old contents would be wrong for its new.
func (t *target) hooksDigest() string { return digest(t.report.Hooks()) }

func digest(value any) string {
	sum := sha256.Sum256(fmt.Append(nil, value))
	return fmt.Sprintf("%x", sum[:12])
}

// examine analyses a file unless that has been done. It gives nil for what cannot run here.
func (p *Probes) examine(file *os.File) (*target, error) {
	var magic [len(elf.ELFMAG)]byte
	if n, _ := file.ReadAt(magic[:], 0); string(magic[:n]) != elf.ELFMAG { // what cannot be read cannot run
		return nil, nil
	}
	identity, err := p.identify(file)
	if err != nil {
		return nil, err
	}
	version, err := versionOf(file)
	if err != nil {
		return nil, err
	}
	report, err := p.analyses.of(contents{identity.Device, identity.Number, version}, file)
	if errors.Is(err, hooks.ErrNotProgram) || err == nil && report.Arch != runtime.GOARCH {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &target{file, idOf(identity), version, report}, nil
}
