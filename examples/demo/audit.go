package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"

	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

var (
	// The logs go to the fallback, and then wait in the spool while both are down.
	primaryOutages  = []window{{8 * time.Second, 40 * time.Second}}
	fallbackOutages = []window{{22 * time.Second, 40 * time.Second}}
)

// The backends refuse a record with this body. The exporter finds it among the others, and
// sets it aside in the spool.
const (
	badRecord      = "an order has a thousand customers"
	badRecordEvery = 4000
)

// audit exports logs through a spool and with a fallback, until ctx ends.
func (s *shop) audit(ctx context.Context, rec *view.Recorder) error {
	dir, err := os.MkdirTemp("", "holdfast-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	primary, err := s.logBackend(primaryOutages)
	if err != nil {
		return err
	}
	defer primary.Stop()
	fallback, err := s.logBackend(fallbackOutages)
	if err != nil {
		return err
	}
	defer fallback.Stop()

	exp, err := otlp.NewLogExporter(ctx, otlp.WithName("audit log"), otlp.WithEndpointURL(primary.URL()+"/v1/logs"),
		otlp.WithFallback(otlp.WithEndpointURL(fallback.URL()+"/v1/logs")), otlp.WithSpool(dir), otlp.WithSpoolBytes(4<<20))
	if err != nil {
		return err
	}
	rec.Watch(exp)
	provider := sdklog.NewLoggerProvider(sdklog.WithProcessor(otlp.NewLogProcessor(exp)))
	logger := provider.Logger(loadScope)
	for n := 0; sleep(ctx, 5*time.Millisecond); n++ {
		var record log.Record
		record.SetBody(attribute.StringValue("a customer changed the delivery address of an order"))
		if n%badRecordEvery == 10 {
			record.SetBody(attribute.StringValue(badRecord))
		}
		logger.Emit(ctx, record)
	}
	return errors.Join(ctx.Err(), provider.Shutdown(context.WithoutCancel(ctx)))
}

func (s *shop) logBackend(outages []window) (*otlptest.Collector, error) {
	c, err := otlptest.Start(otlptest.CountOnly())
	if err != nil {
		return nil, err
	}
	c.Decide(func(req otlptest.Request) otlptest.Reply {
		switch {
		case s.within(outages):
			return otlptest.Fail(http.StatusServiceUnavailable, "no healthy upstream")
		case hasBadRecord(req):
			return otlptest.Fail(http.StatusBadRequest, `label "customer" has too many values`)
		}
		return otlptest.Accept().After(20 * time.Millisecond)
	})
	return c, nil
}

func hasBadRecord(req otlptest.Request) bool {
	for _, resource := range req.Logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				if record.Body().Str() == badRecord {
					return true
				}
			}
		}
	}
	return false
}
