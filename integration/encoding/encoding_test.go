// Package encoding_test compares holdfast's encoder with the official exporters'.
package encoding_test

import (
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/encode/encodetest"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
)

// tap is a transport that keeps the last request's body.
type tap struct{ body []byte }

func (tap *tap) RoundTrip(req *http.Request) (_ *http.Response, err error) {
	tap.body, err = io.ReadAll(req.Body)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, err
}

func TestDecodesAsTheOfficialExportersOutputDoes(t *testing.T) {
	tap := new(tap)
	client, ctx := &http.Client{Transport: tap}, t.Context()
	traces, err := otlptracehttp.New(ctx, otlptracehttp.WithHTTPClient(client))
	check.NoError(t, err)
	metrics, err := otlpmetrichttp.New(ctx, otlpmetrichttp.WithHTTPClient(client))
	check.NoError(t, err)
	logs, err := otlploghttp.New(ctx, otlploghttp.WithHTTPClient(client))
	check.NoError(t, err)

	for signal, encodeBoth := range map[*encode.Signal]func(*rapid.T) (ours encode.Payload, officialErr error){
		encode.Traces: func(t *rapid.T) (encode.Payload, error) {
			spans := append(encodetest.Spans(t), nil)
			ours, _ := encode.Spans(spans, selftrace.Filter{})
			return ours, traces.ExportSpans(ctx, spans)
		},
		encode.Metrics: func(t *rapid.T) (encode.Payload, error) {
			rm := encodetest.Metrics(t)
			return encode.ResourceMetrics(rm), metrics.Export(ctx, rm)
		},
		encode.Logs: func(t *rapid.T) (encode.Payload, error) {
			records := encodetest.Records(t)
			return encode.LogRecords(records), logs.Export(ctx, records)
		},
	} {
		t.Run(signal.Name, func(t *testing.T) {
			check.Property(t, func(t *rapid.T) {
				tap.body = nil
				ours, err := encodeBoth(t)
				if err != nil {
					t.Fatal(err)
				}
				got, want := sortedItems(t, signal, ours.Data), sortedItems(t, signal, tap.body)
				if diff := cmp.Diff(want, got); diff != "" || ours.Items != len(want) {
					t.Fatalf("counted %d of %d items (-official +ours):\n%s", ours.Items, len(want), diff)
				}
			})
		})
	}
}

// sortedItems decodes a request. It sorts the items because the official encoders
// put resources in no particular order.
func sortedItems(t *rapid.T, signal *encode.Signal, request []byte) []string {
	text, err := encodetest.JSON(signal, request)
	if err != nil {
		t.Fatal(err)
	}
	items, err := check.Items(text)
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(items)
	return items
}
