package jobs

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

// Changes returns a channel that gets a value soon after the registry has been written, until ctx ends.
// If the folder cannot be watched, it never does.
func (f *File) Changes(ctx context.Context) <-chan struct{} {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	events, changes := os.NewFile(uintptr(fd), "inotify"), make(chan struct{}, 1)
	_ = f.MakeDir() // Then the watch fails.
	_, _ = unix.InotifyAddWatch(fd, f.Dir(), unix.IN_MOVED_TO)
	context.AfterFunc(ctx, func() { _ = events.Close() })
	go func() {
		for buffer := make([]byte, 4096); ; {
			if _, err := events.Read(buffer); err != nil {
				return
			}
			select {
			case changes <- struct{}{}:
			default:
			}
		}
	}()
	return changes
}
