// Package testkit holds what tests and benchmarks both need. Unlike package
// check, it brings no test library and no flags into a program.
package testkit

import (
	"net/http"
	"runtime"
)

// LiveHeap returns the bytes of the heap that are still reachable.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// RoundTripper is a function that serves as an http.RoundTripper.
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
