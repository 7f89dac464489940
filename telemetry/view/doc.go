// Package view shows what holdfast is doing from inside the process, which is
// the one place that still works when the collector is down.
//
// Add a [Recorder] to the tracer provider, and wrap the provider's sampler with
// [Sampler]. Then serve [Recorder.Handler] for a live page, or print
// [Recorder.WriteTimeline] in a terminal or a failing test.
package view
