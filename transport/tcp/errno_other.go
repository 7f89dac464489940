//go:build !linux && !windows

package tcp

var systemShortages, systemConnectionErrors []error
