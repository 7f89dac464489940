// Package holdfast sets up OpenTelemetry in one call, with exporters that keep traces,
// metrics and logs through a backend's outage. See [Start].
//
// It links the whole SDK, gRPC and the page. A program that builds its own providers
// needs only package [github.com/holdfast/holdfast/transport/otlp].
package holdfast
