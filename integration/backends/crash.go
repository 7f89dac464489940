//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"go.opentelemetry.io/otel"

	setup "github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/telemetry"
)

// roleVariable makes this program act as one that is killed, or as its next run.
const roleVariable = "BACKENDS_ROLE"

// runIfChild plays the role that roleVariable names, if any, and exits.
func runIfChild() {
	role := os.Getenv(roleVariable)
	if role == "" {
		return
	}
	ctx := context.Background()
	tel, err := setup.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if role == "killed" {
		ctx, request := otel.Tracer("shop").Start(ctx, "checkout")
		_, query := otel.Tracer("shop").Start(ctx, "query")
		query.End()
		time.Sleep(time.Second)
		fmt.Println(request.SpanContext().TraceID())
		time.Sleep(patience)
	}
	if err := tel.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// crashInJaeger kills a program in the middle of a request and restarts it. Jaeger must
// then show that request's whole trace.
func crashInJaeger(ctx context.Context, t *trial) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := func(role string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, self)
		cmd.Env = []string{
			roleVariable + "=" + role, "HOLDFAST_SPOOL_DIR=" + filepath.Join(t.dir, "spool"), "OTEL_SERVICE_NAME=killed",
			"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + t.proxy.addr, "OTEL_METRICS_EXPORTER=none", "OTEL_LOGS_EXPORTER=none",
		}
		return cmd
	}
	first := child("killed")
	out, err := first.StdoutPipe()
	if err == nil {
		err = first.Start()
	}
	if err != nil {
		return err
	}
	traceID := bufio.NewScanner(out)
	midRequest := traceID.Scan()
	_ = first.Process.Kill() // It fails only if the program has ended.
	if err := first.Wait(); !midRequest {
		return errors.Join(errors.New("the program ended before it was killed"), err)
	}
	if output, err := child("restarted").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	err = eventually(ctx, func(ctx context.Context) error { return checkUnfinished(ctx, t.queryURL+"/api/traces/"+traceID.Text()) })
	if err == nil {
		log.Printf("%s: has the request that was killed, marked as unfinished and failed, with its finished child", t.name)
	}
	return err
}

func checkUnfinished(ctx context.Context, traceURL string) error {
	type tag struct {
		Key   string
		Value any
	}
	type span struct {
		SpanID, OperationName string
		References            []struct{ SpanID string }
		Tags                  []tag
		Warnings              []string
	}
	var answer struct{ Data []struct{ Spans []span } }
	if err := getJSON(ctx, traceURL, &answer); err != nil {
		return err
	}
	if len(answer.Data) != 1 || len(answer.Data[0].Spans) != 2 {
		return fmt.Errorf("want a trace of two spans, got %+v", answer.Data)
	}
	request, query := answer.Data[0].Spans[0], answer.Data[0].Spans[1]
	if request.OperationName == "query" {
		request, query = query, request
	}
	unfinished, failed := tag{string(telemetry.UnfinishedKey), true}, tag{"error", true}
	if !slices.Contains(request.Tags, unfinished) || !slices.Contains(request.Tags, failed) || slices.Contains(query.Tags, unfinished) ||
		len(query.References) != 1 || query.References[0].SpanID != request.SpanID || len(request.Warnings)+len(query.Warnings) > 0 {
		return fmt.Errorf("want an unfinished request and its finished query, got %+v and %+v", request, query)
	}
	return nil
}
