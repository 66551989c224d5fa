package probes

import (
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
)

// fileID names an inode. It is a hash, so that it gives no kernel address away.
type fileID string

func idOf(identity bpf.KeysFileIdentity) fileID { return fileID(digest(identity)) }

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

// reopen opens an entry's file, if it is still at that place.
func (p *Probes) reopen(e entry, at place) (*os.File, bool) {
	file, err := at.open()
	if err != nil {
		return nil, false
	}
	if identity, err := p.identify(file); err != nil || idOf(identity) != e.id() {
		drop(file)
		return nil, false
	}
	return file, true
}
