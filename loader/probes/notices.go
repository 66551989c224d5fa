package probes

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
)

// Beyond this many at once, notices wait in the kernel.
const noticesAtOnce = 32

// notices hands on the kernel's word that a process of a pod has opened a socket.
type notices struct {
	handle    func(pod maps.PodID, pid int)
	namespace uint64   // of this process's PIDs
	ready     *os.File // the ring, for the runtime's poller
	slots     chan struct{}
	running   sync.WaitGroup

	mu      sync.Mutex
	reader  *ringbuf.Reader
	pending sync.Map // of channels, each closed when its notice has been handled
}

func newNotices(ring *ebpf.Map, handle func(maps.PodID, int)) (*notices, error) {
	reader, err := ringbuf.NewReader(ring)
	if err != nil {
		return nil, fmt.Errorf("read the notices: %w", err)
	}
	// Reading never waits, so that settle can do it too.
	reader.SetDeadline(time.Unix(1, 0))
	fd, err := unix.FcntlInt(uintptr(ring.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	err = unix.SetNonblock(fd, true)
	n := &notices{
		handle: handle, namespace: inodeNumber("/proc/self/ns/pid"), reader: reader,
		ready: os.NewFile(uintptr(fd), "notices"), slots: make(chan struct{}, noticesAtOnce),
	}
	raw, rawErr := n.ready.SyscallConn()
	if err := errors.Join(err, rawErr); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	// This ends, with an error, when the file is closed.
	n.running.Go(func() { _ = raw.Read(func(uintptr) bool { n.drain(); return false }) })
	return n, nil
}

// drain starts on every notice that is in the ring.
func (n *notices) drain() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		record, err := n.reader.Read()
		if err != nil {
			return
		}
		var notice bpf.KeysNotice
		if _, err := binary.Decode(record.RawSample, binary.NativeEndian, &notice); err != nil {
			continue
		}
		for _, number := range notice.Numbers {
			if uint64(number.Namespace) == n.namespace {
				n.start(maps.PodID(notice.Pod), int(number.Pid))
			}
		}
	}
}

func (n *notices) start(pod maps.PodID, pid int) {
	n.slots <- struct{}{}
	done := make(chan struct{})
	n.pending.Store(done, nil)
	n.running.Go(func() {
		n.handle(pod, pid)
		close(done)
		n.pending.Delete(done)
		<-n.slots
	})
}

// settle returns once every notice that was sent before the call has been handled.
func (n *notices) settle(ctx context.Context) error {
	n.drain()
	for done := range n.pending.Range {
		select {
		case <-done.(chan struct{}):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (n *notices) Close() error {
	err := n.ready.Close()
	n.mu.Lock()
	err = errors.Join(err, n.reader.Close())
	n.mu.Unlock()
	n.running.Wait()
	return err
}
