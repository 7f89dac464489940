package main

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// runAgainst runs the program, and returns the paths that took its data.
func runAgainst(t *testing.T, decide func(otlptest.Request) otlptest.Reply) (paths map[string]bool, err error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	check.InBubble(t, func(t *testing.T) {
		collector, startErr := otlptest.Start(otlptest.InMemory())
		check.NoError(t, startErr)
		defer collector.Stop()
		collector.Decide(decide)
		client := &http.Client{Transport: &http.Transport{DialContext: collector.Dial}}

		began := time.Now()
		err = run(t.Context(), holdfast.WithExporterOptions(otlp.WithEndpoint("http://collector"), otlp.WithHTTPClient(client)))
		check.Equal(t, "it ends in good time", time.Since(began) <= 15*time.Second, true)
		paths = map[string]bool{}
		for _, req := range collector.Requests() {
			paths[req.Path] = paths[req.Path] || req.Accepted
		}
	})
	return paths, err
}

func TestAllSignalsOutlastAShortOutage(t *testing.T) {
	paths, err := runAgainst(t, func(req otlptest.Request) otlptest.Reply {
		if req.Time.Second() < 3 {
			return otlptest.Throttle(3 * time.Second)
		}
		return otlptest.Accept()
	})
	check.NoError(t, err)
	check.Equal(t, "paths", paths, map[string]bool{"/v1/traces": true, "/v1/metrics": true, "/v1/logs": true})
}

func TestOneSignalsLossIsToldAndCostsTheOthersNothing(t *testing.T) {
	paths, err := runAgainst(t, func(req otlptest.Request) otlptest.Reply {
		if strings.HasSuffix(req.Path, "traces") {
			return otlptest.Hang()
		}
		return otlptest.Accept()
	})
	check.ErrorIs(t, err, otlp.ErrDropped)
	check.Equal(t, "paths", paths, map[string]bool{"/v1/traces": false, "/v1/metrics": true, "/v1/logs": true})
}
