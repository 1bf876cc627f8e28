// Package formats holds what the readers of all stored formats share.
package formats

import "fmt"

// Newer is the error for data that a later release wrote. The caller leaves such data untouched.
func Newer(what string, format int) error {
	return fmt.Errorf("the %s has format %d, which is newer than this program; upgrade Hushgram", what, format)
}
