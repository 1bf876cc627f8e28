//go:build unix

package store

import (
	"os"
	"syscall"
)

// keepOwner gives a file that root has made to the owner of the folder. Otherwise one run under
// sudo would lock the user out of their own state.
func (f Folder) keepOwner(name string) {
	if os.Geteuid() != 0 {
		return
	}
	// The owner can put links in the folder, so the checks and the change apply to one open file.
	folder, err := os.Stat(string(f))
	if err != nil || folder.Sys().(*syscall.Stat_t).Uid == 0 {
		return
	}
	file, err := os.OpenFile(f.path(name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && (info.IsDir() || info.Sys().(*syscall.Stat_t).Nlink == 1) {
		owner := folder.Sys().(*syscall.Stat_t)
		_ = file.Chown(int(owner.Uid), int(owner.Gid)) // If this fails, the user's next run reports it.
	}
}
