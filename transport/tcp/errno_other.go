//go:build !linux && !windows

package tcp

var systemListenerErrors, systemShortages, systemConnectionErrors []error
