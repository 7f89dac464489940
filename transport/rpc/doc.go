// Package rpc retries and guards unary gRPC calls.
//
// For clients, [UnaryRetry] retries on a resilience.Retry policy, and records every
// attempt.
//
// For servers, [UnaryRateLimit], [UnaryShed] and [UnaryCircuit] refuse calls. They
// work in any order: a breaker counts neither another guard's refusal nor its wait.
// A refusal says how long to wait, both in the grpc-retry-pushback-ms trailer and as
// RetryInfo, and marks the call's span with holdfast.refused_by. The guards apply to
// every unary method of a server, health checks included.
package rpc
