//go:build !unix

package store

// keepOwner has nothing to do where a new file inherits its folder's permissions.
func (Folder) keepOwner(string) {}
