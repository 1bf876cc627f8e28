package producers

import (
	"syscall"
	"time"
)

// wallClock is time.Now without the monotonic reading, which the device never uses and which takes
// half of that call's time. Observe reads the clock. On this platform the read needs no system call.
func wallClock() time.Time {
	var now syscall.Timeval
	if syscall.Gettimeofday(&now) != nil {
		return time.Now()
	}
	return time.Unix(now.Unix())
}
