package maps

import (
	"time"

	"golang.org/x/sys/unix"
)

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
