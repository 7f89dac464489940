//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// A backend says how to run one real server, and how to talk to it.
type backend struct {
	// configure returns the arguments and variables that keep the server's
	// files in dir and all of its ports on loopback.
	configure func(dir string, addrs addresses) (args, env []string, err error)
	// separateQuery is set if queries have a port of their own.
	separateQuery bool
	// readyPath, on the query address, answers 200 once the server has started.
	readyPath string
	otlpPath  string
	// connect gives a service an exporter of the signal that the server stores.
	connect func(ctx context.Context, exporter, url string) (*pipeline, error)
	// stored asks the server for all that it has from one service.
	stored func(ctx context.Context, baseURL, service string) (*tally, error)
	// crash, if it is not nil, checks what the server shows of a program that was killed.
	crash func(context.Context, *trial) error
}

type addresses struct{ otlp, query string }

// backends has each backend under the name of its program and of its directory
// in servers/. Their limits, and their handling of order and duplicates, are
// left at the defaults.
var backends = map[string]backend{
	"victoria-metrics": {
		configure: configureVictoria,
		readyPath: "/health",
		otlpPath:  "/opentelemetry/v1/metrics",
		connect:   connectMetrics,
		stored:    storedPoints("service.name"),
	},
	"victoria-logs": {
		configure: configureVictoria,
		readyPath: "/health",
		otlpPath:  "/insert/opentelemetry/v1/logs",
		connect:   connectLogs,
		stored:    storedRecords,
	},
	"prometheus": {
		configure: configurePrometheus(0),
		readyPath: "/-/ready",
		otlpPath:  "/api/v1/otlp/v1/metrics",
		connect:   connectMetrics,
		stored:    storedPoints("job"),
	},
	"jaeger": {
		configure:     configureJaeger,
		separateQuery: true,
		readyPath:     "/api/services",
		otlpPath:      "/v1/traces",
		connect:       connectTraces,
		stored:        storedSpans,
		crash:         crashInJaeger,
	},
}

func configureVictoria(dir string, addrs addresses) (args, env []string, err error) {
	return []string{
		"-httpListenAddr=" + addrs.otlp,
		"-storageDataPath=" + filepath.Join(dir, "data"),
	}, nil, nil
}

// configurePrometheus takes its out-of-order window, which is zero by default.
func configurePrometheus(window time.Duration) func(string, addresses) (args, env []string, err error) {
	// There is nothing to scrape. Names are stored as they were sent, as
	// VictoriaMetrics stores them, so that one query serves for both.
	const config = "otlp: {translation_strategy: NoTranslation}\nstorage: {tsdb: {out_of_order_time_window: %.0fs}}\n"
	return func(dir string, addrs addresses) (args, env []string, err error) {
		file := filepath.Join(dir, "prometheus.yml")
		return []string{
			"--config.file=" + file,
			"--web.listen-address=" + addrs.otlp,
			"--web.enable-otlp-receiver",
			"--storage.tsdb.path=" + filepath.Join(dir, "data"),
		}, nil, os.WriteFile(file, fmt.Appendf(nil, config, window.Seconds()), 0o600)
	}
}

func configureJaeger(dir string, addrs addresses) (args, env []string, err error) {
	// These servers cannot be turned off, and listen on every interface by default.
	const unused = "127.0.0.1:0"
	args = []string{
		"--collector.otlp.http.host-port=" + addrs.otlp,
		"--query.http-server.host-port=" + addrs.query,
		"--admin.http.host-port=" + unused,
		"--collector.grpc-server.host-port=" + unused,
		"--collector.http-server.host-port=" + unused,
		"--collector.otlp.grpc.host-port=" + unused,
		"--query.grpc-server.host-port=" + unused,
		"--badger.ephemeral=false",
		"--badger.directory-key=" + filepath.Join(dir, "keys"),
		"--badger.directory-value=" + filepath.Join(dir, "values"),
	}
	// Jaeger would otherwise send spans about itself to localhost:4317.
	return args, []string{"SPAN_STORAGE_TYPE=badger", "OTEL_TRACES_SAMPLER=always_off"}, nil
}
