// Package resilience holds the protocol-free core of holdfast: the [Retry]
// policy, the [Attempt] loop, a retry [Budget], a token-bucket [Limiter] and a
// circuit [Breaker].
//
// Nothing here starts a goroutine. Attempts and breaker transitions are
// recorded as the spans that package telemetry describes, with the global
// OpenTelemetry providers unless an option names others.
package resilience
