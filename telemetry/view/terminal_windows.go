package view

import "golang.org/x/sys/windows"

// terminal reports whether fd is a terminal that shows colour, and its width.
func terminal(fd uintptr) (columns int, ok bool) {
	var info windows.ConsoleScreenBufferInfo
	var mode uint32
	console := windows.Handle(fd)
	if windows.GetConsoleScreenBufferInfo(console, &info) != nil || windows.GetConsoleMode(console, &mode) != nil {
		return 0, false
	}
	return int(info.Window.Right-info.Window.Left) + 1, mode&windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING != 0
}
