package main

import (
	"syscall"
	"testing"
	"time"
)

const cpuUnit = "cpu-ns/op"

// measure reports the CPU time of work, which does b.N operations. That is the
// whole process's, so work that is left to another goroutine counts too.
func measure(b *testing.B, work func()) {
	b.ResetTimer()
	reportCPU(b, cpuOf(b, work))
	b.StopTimer()
}

func reportCPU(b *testing.B, used time.Duration) {
	b.ReportMetric(float64(used)/float64(b.N), cpuUnit)
}

func cpuOf(b *testing.B, work func()) time.Duration {
	var before, after syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	work()
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	return time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
}
