package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// These make the demo's program act as the one that is killed, or as its next run.
const exporterVariable, restartVariable = "DEMO_EXPORTER", "DEMO_RESTART"

// compareCrashes kills a program under each exporter, restarts it, and prints what arrived.
func compareCrashes(ctx context.Context, w io.Writer) error {
	fmt.Fprint(w, "\nNow a program serves one request, is killed in the middle of the next, and restarts.\n")
	fmt.Fprint(w, "holdfast has a spool, and is given the program's log too. The collectors received:\n")
	for _, exporter := range []string{"official", "holdfast"} {
		requests, err := killAndRestart(ctx, exporter)
		if err != nil {
			return fmt.Errorf("%s: %w", exporter, err)
		}
		fmt.Fprintf(w, "\n  %s\n", exporter)
		printSpans(w, requests)
		printRecords(w, requests)
	}
	return nil
}

func killAndRestart(ctx context.Context, exporter string) ([]otlptest.Request, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	collector, err := otlptest.Start()
	if err != nil {
		return nil, err
	}
	defer collector.Stop()
	spool, err := os.MkdirTemp("", "holdfast-demo-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(spool)

	first, second := exec.CommandContext(ctx, self), exec.CommandContext(ctx, self)
	first.Env = append(os.Environ(), exporterVariable+"="+exporter, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL(), "HOLDFAST_SPOOL_DIR="+spool)
	second.Env = append(first.Environ(), restartVariable+"=1")
	out, err := first.StdoutPipe()
	if err == nil {
		err = first.Start()
	}
	if err != nil {
		return nil, err
	}
	midRequest := bufio.NewScanner(out).Scan()
	_ = first.Process.Kill() // which fails only if it has ended, and then it has printed nothing
	if err := first.Wait(); !midRequest {
		return nil, errors.Join(errors.New("the program ended by itself"), err)
	}
	if err := second.Run(); err != nil {
		return nil, err
	}
	return collector.Requests(), nil
}

func printSpans(w io.Writer, requests []otlptest.Request) {
	for _, req := range requests {
		for _, resource := range req.Traces.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					note := ""
					if _, open := span.Attributes().Get(string(telemetry.UnfinishedKey)); open {
						note = ", unfinished: " + span.Status().Message()
					}
					fmt.Fprintf(w, "    span  %s%s\n", span.Name(), note)
				}
			}
		}
	}
}

func printRecords(w io.Writer, requests []otlptest.Request) {
	for _, req := range requests {
		for _, resource := range req.Logs.ResourceLogs().All() {
			for _, scope := range resource.ScopeLogs().All() {
				for _, record := range scope.LogRecords().All() {
					text := record.Body().Str()
					if record.EventName() == telemetry.CrashName {
						text = fmt.Sprint(telemetry.CrashName, ": ", record.Body().Map().AsRaw()["message"])
					}
					fmt.Fprintf(w, "    log   %s\n", text)
				}
			}
		}
	}
}

// runIfChild runs the program that compareCrashes kills, and exits, if this process is that.
func runIfChild() {
	exporter := os.Getenv(exporterVariable)
	if exporter == "" {
		return
	}
	if err := serveUntilKilled(context.Background(), exporter); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveUntilKilled(ctx context.Context, exporter string) error {
	tel, err := startTelemetry(ctx, exporter)
	if err != nil {
		return err
	}
	if os.Getenv(restartVariable) != "" {
		return tel.Shutdown(ctx)
	}
	tracer := otel.Tracer("shop")
	_, earlier := tracer.Start(ctx, "GET /menu")
	earlier.End()
	if err := tel.ForceFlush(ctx); err != nil { // in place of a wait for its batch
		return err
	}

	ctx, request := tracer.Start(ctx, "POST /checkout")
	defer request.End()
	_, query := tracer.Start(ctx, "SELECT cart")
	query.End()
	ctx, render := tracer.Start(ctx, "render invoice")
	defer render.End()
	var record log.Record
	record.SetBody(attribute.StringValue("rendering an invoice of 2,000,000 lines"))
	otel.Logger("shop").Emit(ctx, record)
	time.Sleep(100 * time.Millisecond)
	fmt.Println("in the middle of a request")
	time.Sleep(time.Minute)
	return errors.New("nobody killed the program")
}

type provider interface {
	ForceFlush(context.Context) error
	Shutdown(context.Context) error
}

func startTelemetry(ctx context.Context, exporter string) (provider, error) {
	if exporter == "holdfast" {
		return holdfast.Start(ctx)
	}
	exp, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exp))
	otel.SetTracerProvider(tracers)
	return tracers, nil
}
