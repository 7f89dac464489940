//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"time"
)

// storedPoints reads raw samples through Prometheus' query API, which
// VictoriaMetrics has too. They differ in the label that names the service.
func storedPoints(serviceLabel string) func(context.Context, string, string) (*tally, error) {
	return func(ctx context.Context, baseURL, service string) (*tally, error) {
		var answer struct {
			Data struct {
				Result []struct {
					Metric map[string]string
					Values [][2]json.Number // Seconds, and the value.
				}
			}
		}
		query := url.Values{
			"query": {fmt.Sprintf("{%q=%q}[12h]", serviceLabel, service)},
			// VictoriaMetrics rounds the present down to a second, which can leave out the last points.
			"time": {time.Now().Add(time.Minute).UTC().Format(time.RFC3339)},
		}
		if err := getJSON(ctx, baseURL+"/api/v1/query?"+query.Encode(), &answer); err != nil {
			return nil, err
		}
		stored := &tally{}
		for _, series := range answer.Data.Result {
			labels := series.Metric
			for _, sample := range series.Values {
				seconds, err := sample[0].Float64()
				if err != nil {
					return nil, err
				}
				stored.add(pointID(labels["__name__"], labels[routeKey], labels[paymentKey], int64(math.Round(seconds*1000))))
			}
		}
		return stored, nil
	}
}

// storedRecords queries VictoriaLogs, which answers with a line for each record.
func storedRecords(ctx context.Context, baseURL, service string) (*tally, error) {
	query := url.Values{"query": {fmt.Sprintf("service.name:=%q | fields %q", service, requestKey)}}
	body, err := get(ctx, baseURL+"/select/logsql/query?"+query.Encode())
	if err != nil {
		return nil, err
	}
	stored := &tally{}
	for line := range bytes.Lines(body) {
		var fields map[string]string
		if err := json.Unmarshal(line, &fields); err != nil {
			return nil, err
		}
		stored.add(fields[requestKey])
	}
	return stored, nil
}

// storedSpans queries Jaeger. Badger writes a span that comes twice over its
// first copy, so none is ever doubled.
func storedSpans(ctx context.Context, baseURL, service string) (*tally, error) {
	var answer struct {
		Data []struct {
			Spans []struct{ SpanID string }
		}
	}
	query := url.Values{"service": {service}, "limit": {"1000000"}, "raw": {"true"}}
	if err := getJSON(ctx, baseURL+"/api/traces?"+query.Encode(), &answer); err != nil {
		return nil, err
	}
	stored := &tally{}
	for _, trace := range answer.Data {
		for _, span := range trace.Spans {
			stored.add(span.SpanID)
		}
	}
	return stored, nil
}

func getJSON(ctx context.Context, url string, answer any) error {
	body, err := get(ctx, url)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, answer)
}
