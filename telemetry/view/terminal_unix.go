//go:build unix

package view

import "golang.org/x/sys/unix"

// terminal reports whether fd is a terminal that shows colour, and its width.
func terminal(fd uintptr) (columns int, ok bool) {
	size, err := unix.IoctlGetWinsize(int(fd), unix.TIOCGWINSZ)
	if err != nil {
		return 0, false
	}
	return int(size.Col), true
}
