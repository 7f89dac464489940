package view

import (
	"encoding/json"
	"math"
	"net"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	// attributeBudget bounds the attributes of one span, not counting
	// holdfast's own, which are few.
	attributeBudget = 4 << 10
	maxPlainBytes   = 256
	ownPrefix       = "holdfast."
)

var attributeSize = sizeOf[attribute.KeyValue]()

// attributes are a span's attributes. They are never changed once kept.
type attributes []attribute.KeyValue

// keepAttributes returns a clean and bounded copy of all, and its size.
func keepAttributes(all []attribute.KeyValue) (kept attributes, size int) {
	kept = make(attributes, 0, min(len(all), attributeBudget/attributeSize))
	for _, kv := range all {
		// holdfast's own attributes come last in a span and the views depend on
		// them, so they may exceed the budget.
		own := strings.HasPrefix(string(kv.Key), ownPrefix) || kv.Key == errorTypeKey
		if size >= 2*attributeBudget || size >= attributeBudget && !own {
			continue
		}
		kv = attribute.KeyValue{Key: attribute.Key(clean(string(kv.Key))), Value: keepValue(kv.Value)}
		text := kv.Value.AsString()
		size += attributeSize + len(text)
		if !own { // holdfast's keys are constants, and its values never pin a longer string
			size += len(kv.Key)
			if text != "" {
				kv.Value = attribute.StringValue(strings.Clone(text))
			}
		}
		kept = append(kept, kv)
	}
	return kept, size + (cap(kept)-len(kept))*attributeSize
}

// keepValue turns into text what is unbounded or has no JSON form.
func keepValue(v attribute.Value) attribute.Value {
	switch v.Type() {
	case attribute.BOOL, attribute.INT64:
		return v
	case attribute.FLOAT64:
		if f := v.AsFloat64(); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return v
		}
	}
	return attribute.StringValue(clean(v.String()))
}

// clean is record.Clean, with a short cut for the plain text of most spans.
func clean(text string) string {
	plain := len(text) <= maxPlainBytes && !strings.Contains(text, "://")
	for i := 0; plain && i < len(text); i++ {
		plain = ' ' <= text[i] && text[i] <= '~'
	}
	if plain {
		return text
	}
	return record.Clean(text)
}

func (a attributes) get(key attribute.Key) attribute.Value {
	for _, kv := range a {
		if kv.Key == key {
			return kv.Value
		}
	}
	return attribute.Value{}
}

func (a attributes) text(key attribute.Key) string { return a.get(key).AsString() }

// count returns an integer attribute, and whether there is one.
func (a attributes) count(key attribute.Key) (int64, bool) {
	if v := a.get(key); v.Type() == attribute.INT64 {
		return v.AsInt64(), true
	}
	return 0, false
}

func (a attributes) duration(key attribute.Key) millis {
	if v := a.get(key); v.Type() == attribute.FLOAT64 {
		return millis(v.AsFloat64())
	}
	return 0
}

// address returns the server's host, with its port if there is one.
func (a attributes) address() string {
	host := a.text(semconv.ServerAddressKey)
	if port, ok := a.count(semconv.ServerPortKey); ok && host != "" {
		return net.JoinHostPort(host, strconv.FormatInt(port, 10))
	}
	return host
}

func (a attributes) component() telemetry.Component {
	return telemetry.Component(a.text(telemetry.ComponentKey))
}

// MarshalJSON writes the attributes as one object.
func (a attributes) MarshalJSON() ([]byte, error) {
	object := make(map[attribute.Key]any, len(a))
	for _, kv := range a {
		object[kv.Key] = kv.Value.AsInterface()
	}
	return json.Marshal(object)
}
