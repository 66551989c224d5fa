package probes

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// deadman has the kernel kill this process unless it is fed. A process that is stopped or wedged
// cannot time its own answers out, but its death opens the gate. A nil deadman does nothing.
type deadman struct {
	timer int32
	limit time.Duration
}

func newDeadman(limit time.Duration) (*deadman, error) {
	if limit == 0 {
		return nil, nil
	}
	event := struct { // struct sigevent, whose zero notify is SIGEV_SIGNAL
		value          uint64
		signal, notify int32
		_              [48]byte
	}{signal: int32(unix.SIGKILL)}
	d := &deadman{limit: limit}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC,
		uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&d.timer)))
	if errno != 0 {
		return nil, fmt.Errorf("timer_create: %w", errno)
	}
	return d, nil
}

// feed starts the time anew, and gives when to feed it next.
func (d *deadman) feed() time.Time {
	if d == nil {
		return time.Time{}
	}
	// Neither this nor timer_delete can fail for a timer that exists.
	setting := unix.ItimerSpec{Value: unix.NsecToTimespec(d.limit.Nanoseconds())}
	_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(d.timer), 0, uintptr(unsafe.Pointer(&setting)), 0, 0, 0)
	return time.Now().Add(d.limit / 8)
}

func (d *deadman) stop() {
	if d != nil {
		_, _, _ = unix.Syscall(unix.SYS_TIMER_DELETE, uintptr(d.timer), 0, 0)
	}
}
