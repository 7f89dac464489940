//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// An argsFunc sets a relay up to keep its data in dir, and to send uncompressed.
type argsFunc func(dir, listen, backend string) ([]string, error)

func holdfastArgs(dir, listen, backend string) ([]string, error) {
	return []string{"relay", "--listen", listen, "--grpc=0", "--page=0", "--endpoint", backend, "--spool", dir, "--rate=1000000"}, nil
}

// The queue is large enough, and retries last long enough, to lose nothing.
const collectorConfig = `
receivers:
  otlp: {protocols: {http: {endpoint: %q}}}
exporters:
  otlp_http:
    endpoint: %q
    compression: none
    retry_on_failure: {max_elapsed_time: 0s, initial_interval: 1s, max_interval: 5s}
    sending_queue: {storage: file_storage, queue_size: 1000000}
extensions:
  file_storage: {directory: %q}
service:
  telemetry: {metrics: {level: none}, logs: {level: error}}
  extensions: [file_storage]
  pipelines:
    traces: {receivers: [otlp], exporters: [otlp_http]}
`

func collectorArgs(dir, listen, backend string) ([]string, error) {
	path := filepath.Join(dir, "config.yaml")
	return []string{"--config", path}, os.WriteFile(path, fmt.Appendf(nil, collectorConfig, listen, backend, dir), 0o600)
}
