package batcher

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"

	"go.opentelemetry.io/otel"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/setting"
)

const (
	// defaultQueueSize rides out a pause of the batching goroutine under a load
	// that the SDK's 2,048 does not.
	defaultQueueSize = 16384
	defaultBatchSize = 512
)

// Settings are a batcher's limits.
type Settings struct {
	QueueSize, BatchSize int
	// Delay is the longest that an item waits for its batch to fill.
	Delay time.Duration
	// Blocking waits for room instead of dropping.
	Blocking bool
}

// SpanSettings reads the OTEL_BSP_* variables, and then the SDK's options.
func SpanSettings(opts []sdktrace.BatchSpanProcessorOption) Settings {
	s := fromEnv("OTEL_BSP_", sdktrace.DefaultScheduleDelay, 0)
	o := sdktrace.BatchSpanProcessorOptions{MaxQueueSize: s.QueueSize, MaxExportBatchSize: s.BatchSize, BatchTimeout: s.Delay}
	if o.MaxExportBatchSize > o.MaxQueueSize {
		o.MaxExportBatchSize = min(defaultBatchSize, o.MaxQueueSize) // the SDK's rule, for variables only
	}
	for _, opt := range opts {
		opt(&o)
	}
	return Settings{QueueSize: max(o.MaxQueueSize, 0), BatchSize: max(o.MaxExportBatchSize, 1), Delay: o.BatchTimeout, Blocking: o.BlockOnQueueFull}
}

// LogSettings reads the OTEL_BLRP_* variables, and then the SDK's options. As in
// the SDK, a value below one counts as none.
func LogSettings(opts []sdklog.BatchProcessorOption) Settings {
	s := fromEnv("OTEL_BLRP_", 1000, 1)
	for i, opt := range opts {
		queueSize, batchSize, delay, ok := readLogOption(opt)
		if !ok {
			otel.Handle(fmt.Errorf("holdfast: option %d of NewLogProcessor is ignored: it cannot be read in this version of the log SDK; use the OTEL_BLRP_* variables", i+1))
		}
		if queueSize > 0 {
			s.QueueSize = int(queueSize)
		}
		if batchSize > 0 {
			s.BatchSize = int(batchSize)
		}
		if delay > 0 {
			s.Delay = time.Duration(delay)
		}
	}
	s.BatchSize = min(s.BatchSize, s.QueueSize)
	return s
}

// readLogOption returns the values that opt sets, and zero for the others. The
// log SDK offers no way to ask. Each of its options is a function from a private
// struct to a changed copy, so this calls it on an empty one by reflection.
func readLogOption(opt sdklog.BatchProcessorOption) (queueSize, batchSize, delay int64, ok bool) {
	f := reflect.ValueOf(opt)
	if f.Kind() != reflect.Func || f.Type().NumIn() != 1 || f.Type().NumOut() != 1 {
		return 0, 0, 0, false
	}
	config := f.Call([]reflect.Value{reflect.Zero(f.Type().In(0))})[0]
	var values [3]int64
	for i, name := range []string{"maxQSize", "expMaxBatchSize", "expInterval"} {
		v := field(field(config, name), "Value")
		if !v.CanInt() {
			return 0, 0, 0, false
		}
		values[i] = v.Int()
	}
	return values[0], values[1], values[2], true
}

// field returns the zero Value unless v is a struct with such a field.
func field(v reflect.Value, name string) reflect.Value {
	if v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return v.FieldByName(name)
}

func fromEnv(prefix string, defaultMillis, leastMillis int) Settings {
	return Settings{
		QueueSize: number(prefix+"MAX_QUEUE_SIZE", defaultQueueSize, 1),
		BatchSize: number(prefix+"MAX_EXPORT_BATCH_SIZE", defaultBatchSize, 1),
		Delay:     time.Duration(number(prefix+"SCHEDULE_DELAY", defaultMillis, leastMillis)) * time.Millisecond,
	}
}

// number reads a variable, and reports one that is set but cannot be used.
func number(name string, fallback, least int) int {
	text := setting.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || int(n) < least {
		otel.Handle(fmt.Errorf("holdfast: %s is ignored: want a whole number from %d to %d", name, least, math.MaxInt32))
		return fallback
	}
	return int(n)
}
