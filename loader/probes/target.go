package probes

import (
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/loader/hooks"
)

const (
	analysesKept   = 16384
	analysesAtOnce = 4
	// A file can change again, with no change to its times, within one tick of their clock.
	timeGrain = 20 * time.Millisecond
)

// fileID names an inode. It is a hash, so that it gives no kernel address away.
type fileID string

func idOf(identity bpf.KeysFileIdentity) fileID { return fileID(digest(identity)) }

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

// identify asks the kernel which inode a mapping of the file has.
func (p *Probes) identify(file *os.File) (identity bpf.KeysFileIdentity, err error) {
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_NONE, unix.MAP_SHARED)
	if err != nil {
		return identity, fmt.Errorf("map the file: %w", err)
	}
	defer func() { err = errors.Join(err, unix.Munmap(page)) }()
	question := bpf.KeysFileIdentity{MappedAt: uint64(uintptr(unsafe.Pointer(unsafe.SliceData(page))))}
	for tries := 0; ; tries++ {
		result, err := p.plane.Program(bpf.KeysProgIdentify).Run(&ebpf.RunOptions{Context: question, ContextOut: &identity})
		if err == nil && result != 0 {
			err = unix.Errno(result)
		}
		if err == nil {
			identity.MappedAt = 0
			return identity, nil
		}
		// EBUSY: another thread is changing the mappings.
		if !errors.Is(err, unix.EBUSY) || tries == 10000 {
			return identity, fmt.Errorf("identify the file's inode: %w", err)
		}
		time.Sleep(time.Millisecond)
	}
}

// version changes when a file is written.
type version struct {
	size              int64
	modified, changed unix.Timespec
}

func versionOf(file *os.File) (version, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return version{stat.Size, stat.Mtim, stat.Ctim}, err
}

type contents struct {
	device, number uint64
	version
}

// analyses remembers the reports on files, and bounds how many are made at once.
type analyses struct {
	mu      sync.Mutex
	reports map[contents]func() (hooks.Report, error)
	running chan struct{}
}

func newAnalyses() analyses {
	return analyses{reports: map[contents]func() (hooks.Report, error){}, running: make(chan struct{}, analysesAtOnce)}
}

func (a *analyses) of(key contents, file *os.File) (hooks.Report, error) {
	a.mu.Lock()
	report, known := a.reports[key]
	if !known {
		for old := range a.reports {
			if len(a.reports) < analysesKept {
				break
			}
			delete(a.reports, old)
		}
		// Some caller is inside this function until the report is made, and so keeps the file open.
		report = sync.OnceValues(func() (hooks.Report, error) {
			a.running <- struct{}{}
			defer func() { <-a.running }()
			return hooks.Analyze(file)
		})
		if time.Since(time.Unix(key.changed.Unix())).Abs() > timeGrain {
			a.reports[key] = report
		}
	}
	a.mu.Unlock()
	return report()
}
