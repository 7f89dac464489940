// Package resilience holds the protocol-free core of holdfast: the [Retry]
// policy, the [Attempt] loop, a retry [Budget], a token-bucket [Limiter], a
// circuit [Breaker] and a [Bulkhead].
//
// Nothing here starts a goroutine. Attempts and breaker transitions are
// recorded as the spans that package telemetry describes, with the global
// OpenTelemetry providers unless an option names others.
//
// # What is left out
//
// Three things are absent on purpose:
//
//   - Jitter. A fixed schedule can be asserted in a test and read from a trace.
//     But callers that fail together then retry together, and a limiter does not
//     spread them. So the transports add jitter, and record both the policy's
//     delay and the actual wait.
//   - An Allow that waits. The caller decides whether a refusal means waiting,
//     shedding load or degrading.
//   - A timeout wrapper. A timeout that cannot cancel the work is misleading, so
//     deadlines come from the context. Packages web, rpc and tcp can cancel their
//     own work, and have WithAttemptTimeout.
package resilience
