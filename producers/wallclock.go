//go:build !(linux && amd64)

package producers

import "time"

func wallClock() time.Time { return time.Now() }
