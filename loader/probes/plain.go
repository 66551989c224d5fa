package probes

import (
	"debug/elf"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// plainPrograms are those that were found to have no TLS.
type plainPrograms struct {
	mu    sync.Mutex
	known map[contents]bool
}

func contentsOf(file *os.File) (contents, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return contents{stat.Dev, stat.Ino, version{stat.Size, stat.Mtim, stat.Ctim}}, err
}

func (p *plainPrograms) add(program contents) {
	if !program.isSettled() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known == nil || len(p.known) == analysesKept {
		p.known = map[contents]bool{}
	}
	p.known[program] = true
}

func (p *plainPrograms) has(program contents) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.known[program]
}

// passExecs is for a program with no TLS. Each exec must still be seen, for followThread, but that of
// its loader will do. The kernel misses a write through a mapping, so only an image's file, which no
// ordinary tool rewrites so, goes unseen, or one whose processes wait for Settle.
func (w *Watcher) passExecs(file *os.File, t *target, examined contents) {
	if t != nil && t.report.IsDynamic() && (t.inImage || w.options.Confined) && examined.isSettled() {
		w.gate.wave(file, unix.FAN_OPEN_EXEC_PERM, examined.version)
	} else {
		w.plain.add(examined)
	}
}

// isPlain says that an opening needs no examination. Nearly all are such, so it never waits.
func (w *Watcher) isPlain(o opening) bool {
	now, err := contentsOf(o.file)
	var magic [len(elf.ELFMAG)]byte
	switch {
	case err != nil || w.options.MayRefuse != nil && w.options.MayRefuse(o.file):
		return false
	case o.isExec:
		isFirstThread := unix.Tgkill(o.thread, o.thread, 0) == nil
		return isFirstThread && w.plain.has(now) && !w.processes.isReplaced(o.thread)
	case now.size < int64(len(magic)): // as is a file that is being made
		return true
	}
	n, _ := unix.Preadv2(int(o.file.Fd()), [][]byte{magic[:]}, 0, unix.RWF_NOWAIT)
	if n != len(magic) || string(magic[:]) == elf.ELFMAG {
		return false
	}
	w.gate.wave(o.file, unix.FAN_OPEN_PERM, now.version)
	return true
}
