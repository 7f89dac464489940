package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/telemetry"
)

// These are the ages at which a batch is dropped, unless the user sets another.
const maxAgeInMemory, maxAgeInSpool = time.Hour, 24 * time.Hour

// Queue is the settings of the pipeline that all destinations share. Load sets its
// Destination to a copy of the primary's Backend.
type Queue struct {
	delivery.Config
	Owner Owner
	// InMemory is not nil if a variable asked for the spool. It replaces Store if that
	// cannot be opened, since a variable must not stop a program.
	InMemory *store.Config
}

func defaultQueue(signal *encode.Signal) Queue {
	q := Queue{Config: delivery.Config{
		Signal:           signal,
		Source:           record.Source{Component: telemetry.ComponentExporter},
		Schedule:         schedule.Config{Split: true, ReplaySpeed: 10},
		Store:            store.Config{QueueBytes: 32 << 20, SpoolBytes: 1 << 30, RejectedBytes: 64 << 20},
		AnswerWait:       time.Second,
		QuickFullBatches: signal != encode.Metrics,
	}}
	if signal == encode.Metrics {
		q.Store.QueueBytes = 8 << 20
	}
	return q
}

// isDefault reports whether no option has changed how batches are queued.
func (q *Queue) isDefault() bool {
	plain := defaultQueue(q.Signal)
	return q.Store == plain.Store && q.Owner == plain.Owner && q.Schedule == plain.Schedule && !q.NoQueue && !q.NoGaps && q.Limiter == nil
}

// SetSpool is the WithSpool and WithSharedSpool options.
func (q *Queue) SetSpool(dir string, shared bool, p *Problems) {
	dir, err := setting.Path(dir)
	q.Store.SpoolDir, q.Store.Shared = dir, shared
	if dir == "" {
		p.Fail(q.Store.Option(), cmp.Or(err, errors.New("the directory's name is empty")))
	}
}

// complete derives the settings that depend on others, and checks those that must
// agree. The primary destination is complete already.
func (q *Queue) complete(primary *Destination, allSignals bool, p *Problems) {
	q.Destination = primary.Backend
	if q.Store.SpoolDir != "" {
		q.Store.SpoolDir, q.Store.MaxAge = filepath.Join(q.Store.SpoolDir, q.Signal.Name), cmp.Or(q.Store.MaxAge, maxAgeInSpool)
		if q.NoQueue {
			p.Fail(q.Store.Option(), errors.New("a spool is a queue, and WithoutQueue asks for none"))
		}
		q.Store.Identity, q.Store.Signal = q.Owner.identity(primary, q.Source.Name, q.Store.MaxAge), q.Signal
		q.Store.Target = primary.Target(q.Store.Identity.Mark)
	}
	q.Store.MaxAge = cmp.Or(q.Store.MaxAge, maxAgeInMemory)
	q.NoGaps = q.NoGaps || q.Signal == encode.Metrics // the counter of lost points reports their losses

	q.Schedule.Policy = primary.Backend.Policy
	switch q.Signal {
	case encode.Metrics:
		q.Schedule.Order = schedule.StrictOrder
	case encode.Logs:
		q.Schedule.Order = schedule.OldestFirst
	}
	// A merged request that is refused has to be sent again in its parts. And
	// a limiter's token should mean one batch.
	q.Schedule.Merge = q.Schedule.Split && !q.Schedule.Policy.Exhausted(1) && q.Limiter == nil

	if q.Source.Name == "" || allSignals {
		q.Source.Name = cmp.Or(q.Source.Name, "otlp.export") + "." + q.Signal.Name
	}
	q.Source.Attributes = append(component(primary), primary.Server()...)
}

var instances atomic.Int64

// component returns the attributes that tell exporters apart in metrics.
func component(d *Destination) []attribute.KeyValue {
	protocol := "http"
	if d.GRPC {
		protocol = "grpc"
	} else if d.JSON {
		protocol = "http_json"
	}
	kind := strings.Join([]string{"otlp", protocol, d.Signal.Exporter, "exporter"}, "_")
	return []attribute.KeyValue{
		semconv.OTelComponentTypeKey.String(kind),
		semconv.OTelComponentName(fmt.Sprintf("%s/%d", kind, instances.Add(1)-1)),
	}
}
