//go:build !linux

package rig

import "errors"

// FillDisk needs Linux.
func (p *Process) FillDisk() (free func() error, err error) { return nil, errors.ErrUnsupported }
