package maps

import (
	"slices"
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
var bootTime = readBootTime()

// readBootTime takes the best of three readings: a pause between the two clocks makes one too early.
func readBootTime() time.Time {
	read := func() time.Time { return time.Now().Add(-sinceBoot()).Round(0) }
	return slices.MaxFunc([]time.Time{read(), read(), read()}, time.Time.Compare)
}

// wallTime converts a time of the programs' clock, where 0 means never.
func wallTime(nanoseconds uint64) time.Time {
	if nanoseconds == 0 {
		return time.Time{}
	}
	return bootTime.Add(time.Duration(nanoseconds))
}
