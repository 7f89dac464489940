//go:build !unix && !windows

package view

func terminal(uintptr) (columns int, ok bool) { return 0, false }
