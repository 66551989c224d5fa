package maps

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
)

// The programs send events only while a watcher renews its lease.
const watchLease = 5 * time.Second

// Watch calls handle for each event from now until ctx ends, and then returns nil. The kernel has
// one queue, so a node has one watcher at a time.
func (s *State) Watch(ctx context.Context, handle func(Event)) error {
	lock, err := os.Open(Dir(s.dir))
	if err != nil {
		return openError(s.dir, err)
	}
	defer func() { _ = lock.Close() }()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("another watcher is reading this node's events, and they can go to only one: stop it first (%w)", err)
	}
	reader, err := ringbuf.NewReader(s.Map(bpf.StateMapEvents))
	if err != nil {
		return fmt.Errorf("open the events: %w", err)
	}
	defer func() { _ = reader.Close() }()
	defer context.AfterFunc(ctx, func() { _ = reader.Flush() })()

	start := sinceBoot()
	for {
		if err := s.Map(bpf.StateMapWatchUntil).Put(uint32(0), uint64(sinceBoot()+watchLease)); err != nil {
			return fmt.Errorf("ask for events: %w", err)
		}
		err := s.readEvents(reader, start, time.Now().Add(watchLease/5), handle)
		if errors.Is(err, ringbuf.ErrFlushed) || ctx.Err() != nil {
			return nil
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("read the events: %w", err)
		}
	}
}

func (s *State) readEvents(reader *ringbuf.Reader, start time.Duration, until time.Time, handle func(Event)) error {
	reader.SetDeadline(until)
	var record ringbuf.Record
	for time.Now().Before(until) {
		if err := reader.ReadInto(&record); err != nil {
			return err
		}
		var raw bpf.StateRequestEvent
		copy(bytesOf(&raw), record.RawSample)
		// Older events were sent to a watcher that has gone.
		if time.Duration(raw.Event.Time) >= start {
			handle(s.requestEvent(&raw))
		}
	}
	return nil
}
