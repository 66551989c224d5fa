package maps

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
)

// Event is one decision of the programs. Host is as the pod sent it: escape it for a terminal.
type Event struct {
	Time    time.Time  `json:"time"`
	Reason  Reason     `json:"reason"`
	Pod     PodID      `json:"podID"`
	PodName string     `json:"pod,omitempty"`
	Secret  string     `json:"secret,omitempty"`
	Host    string     `json:"host,omitempty"`
	Addr    netip.Addr `json:"address,omitzero"`
	Port    uint16     `json:"port,omitempty"`
}

// sinceBoot reads the clock that the programs use.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}

// bootTime is fixed, so that one kernel time gives the same wall time at each reading.
var bootTime = time.Now().Add(-sinceBoot()).Round(0)

// wallTime converts a time of the programs' clock, where 0 means never.
func wallTime(nanoseconds uint64) time.Time {
	if nanoseconds == 0 {
		return time.Time{}
	}
	return bootTime.Add(time.Duration(nanoseconds))
}

func (s *State) event(raw *bpf.StateEvent) Event {
	event := Event{
		Time: wallTime(raw.Time), Reason: Reason(raw.Reason), Pod: PodID(raw.Pod),
		Host: zeroPadded(raw.Host.Text[:]), Port: raw.Port,
	}
	if addr := netip.AddrFrom16(raw.Addr.Bytes); !addr.IsUnspecified() {
		event.Addr = addr.Unmap()
	}
	// Either may be gone by now, and then goes unnamed.
	var pod bpf.StatePod
	if s.Map(bpf.StateMapPods).Lookup(raw.Pod, &pod) == nil {
		event.PodName = zeroPadded(pod.Name[:])
	}
	var secret bpf.StateSecret
	if raw.Secret != 0 && s.Map(bpf.StateMapSecrets).Lookup(raw.Secret, &secret) == nil {
		event.Secret = zeroPadded(secret.Name[:])
	}
	return event
}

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
		var raw bpf.StateEvent
		copy(bytesOf(&raw), record.RawSample)
		// Older events were sent to a watcher that has gone.
		if time.Duration(raw.Time) >= start {
			handle(s.event(&raw))
		}
	}
	return nil
}
