package probes

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Each opening that is held up costs a descriptor. Beyond this many, they pass unexamined.
const heldMax = 512

// gate holds up the opening of files until they have been examined, with fanotify's permission
// events. It refuses one only if told to, and the kernel lets all through once the descriptor is closed.
type gate struct {
	group    *os.File
	patience time.Duration
	refuse   func(*os.File, int) bool // may be nil
	deadman  *deadman
	held     chan struct{}
	running  sync.WaitGroup
}

// opening is a thread that waits to open a file.
type opening struct {
	file   *os.File
	thread int
	isExec bool
}

func newGate(options WatchOptions, isPlain func(opening) bool, examine func(opening)) (*gate, error) {
	fd, err := unix.FanotifyInit(
		unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK|unix.FAN_UNLIMITED_MARKS|unix.FAN_REPORT_TID,
		unix.O_RDONLY|unix.O_LARGEFILE|unix.O_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("fanotify_init: %w", err)
	}
	g := &gate{group: os.NewFile(uintptr(fd), "fanotify"), patience: options.Patience, refuse: options.Refuse, held: make(chan struct{}, heldMax)}
	if g.deadman, err = newDeadman(options.KillAfter); err != nil {
		return nil, errors.Join(err, g.group.Close())
	}
	g.running.Go(func() { g.serve(isPlain, examine) })
	return g, nil
}

// guard holds up what is opened through one mount, and not through other mounts of its filesystem.
func (g *gate) guard(mountRoot *os.File) error {
	return g.mark(unix.FAN_MARK_ADD|unix.FAN_MARK_MOUNT, unix.FAN_OPEN_PERM|unix.FAN_OPEN_EXEC_PERM, mountRoot)
}

// wave lets a file pass these events without a stop, until it is next written.
func (g *gate) wave(file *os.File, events uint64, examined version) {
	// If either fails, the file is merely examined again, or is left to the notices.
	_ = g.mark(unix.FAN_MARK_ADD|unix.FAN_MARK_IGNORED_MASK|unix.FAN_MARK_EVICTABLE, events, file)
	if now, _ := versionOf(file); now != examined {
		_ = g.mark(unix.FAN_MARK_REMOVE|unix.FAN_MARK_IGNORED_MASK, events, file)
	}
}

func (g *gate) mark(flags uint, events uint64, file *os.File) (err error) {
	raw, rawErr := g.group.SyscallConn()
	if rawErr == nil {
		rawErr = raw.Control(func(fd uintptr) { err = unix.FanotifyMark(int(fd), flags, events, unix.AT_FDCWD, pathOf(file)) })
	}
	return errors.Join(rawErr, err)
}

// serve waits for nothing but the next event, so that one slow file delays no other.
func (g *gate) serve(isPlain func(opening) bool, examine func(opening)) {
	defer g.deadman.stop()
	var events [64]unix.FanotifyEventMetadata // the group reports nothing after one
	for err := os.ErrDeadlineExceeded; ; {
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_ = g.group.SetReadDeadline(g.deadman.feed()) // fails only once the group is closed
		}
		var n int
		n, err = g.group.Read(bytesOf(&events))
		if errors.Is(err, os.ErrClosed) {
			return
		}
		// Any other error concerns one event, which the kernel has then answered itself.
		for _, event := range events[:max(n, 0)/unix.FAN_EVENT_METADATA_LEN] {
			if event.Fd < 0 {
				continue
			}
			o := opening{os.NewFile(uintptr(event.Fd), "opened file"), int(event.Pid), event.Mask&unix.FAN_OPEN_EXEC_PERM != 0}
			if isPlain(o) {
				g.answer(o, unix.FAN_ALLOW)
				drop(o.file)
			} else {
				g.hold(o, examine)
			}
		}
	}
}

func (g *gate) answer(o opening, response uint32) {
	// This fails only if the thread has been killed or the group closed, and nothing waits.
	_, _ = g.group.Write(bytesOf(&unix.FanotifyResponse{Fd: int32(o.file.Fd()), Response: response}))
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func (g *gate) hold(o opening, examine func(opening)) {
	var answered sync.Once
	answer := func(response uint32) { answered.Do(func() { g.answer(o, response) }) }
	allow := func() { answer(unix.FAN_ALLOW) }
	handle := func(mayRefuse bool, examine func(opening)) {
		defer drop(o.file)
		if mayRefuse && g.refuse != nil && g.refuse(o.file, o.thread) {
			answer(unix.FAN_DENY)
			return
		}
		defer time.AfterFunc(g.patience, allow).Stop()
		examine(o)
		allow()
	}
	// This process opens files to probe them, and must not wait for itself.
	if isOwn := unix.Tgkill(os.Getpid(), o.thread, 0) == nil; isOwn || len(g.held) == heldMax {
		handle(!isOwn, func(opening) {})
		return
	}
	g.held <- struct{}{}
	g.running.Go(func() {
		handle(true, examine)
		<-g.held
	})
}

// Close lets everything through at once, and then waits for the examinations.
func (g *gate) Close() error {
	err := g.group.Close()
	g.running.Wait()
	return err
}
