//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// exhaust takes all of this process's descriptors. It lowers the limit first,
// so that the rest of the system does not notice.
func exhaust() (release func(), err error) {
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: 128}); err != nil {
		return nil, fmt.Errorf("lowering the limit on descriptors: %w", err)
	}
	var held []*os.File
	for {
		f, err := os.Open(os.DevNull)
		if errors.Is(err, syscall.EMFILE) {
			break
		} else if err != nil {
			return nil, err
		}
		held = append(held, f)
	}
	return func() {
		for _, f := range held {
			f.Close()
		}
	}, nil
}
