package encode

import (
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of AnyValue.
const (
	stringValue Field = iota + 1
	boolValue
	intValue
	doubleValue
	arrayValue
	kvlistValue
	bytesValue
)

func appendAttributes(b []byte, f Field, attrs []attribute.KeyValue) []byte {
	for i := range attrs {
		b = appendAttribute(b, f, &attrs[i])
	}
	return b
}

func appendSet(b []byte, f Field, set *attribute.Set) []byte {
	for i := range set.Len() {
		attr, _ := set.Get(i)
		b = appendAttribute(b, f, &attr)
	}
	return b
}

// appendAttribute is where most of the time goes. The usual attribute is a
// scalar, all ASCII, and so short that each of its lengths is one byte that is
// known beforehand, so that one is written straight out.
func appendAttribute(b []byte, f Field, attr *attribute.KeyValue) []byte {
	const keyTag, valueTag = 1<<3 | byte(protowire.BytesType), 2<<3 | byte(protowire.BytesType)
	key, text := string(attr.Key), attr.Value.AsString()
	if len(key)+len(text) <= 112 && isASCII(key) {
		head := append(append(b, f.tag(protowire.BytesType), 0, keyTag, byte(len(key))), key...)
		var all []byte
		switch attr.Value.Type() {
		case attribute.STRING:
			if isASCII(text) {
				all = append(append(head, valueTag, 0, stringValue.tag(protowire.BytesType), byte(len(text))), text...)
			}
		case attribute.INT64:
			all = appendVarint(append(head, valueTag, 0), intValue, uint64(attr.Value.AsInt64()))
		case attribute.BOOL:
			all = appendVarint(append(head, valueTag, 0), boolValue, protowire.EncodeBool(attr.Value.AsBool()))
		case attribute.FLOAT64:
			all = appendDouble(append(head, valueTag, 0), doubleValue, attr.Value.AsFloat64())
		}
		if all != nil {
			all[len(b)+1], all[len(head)+1] = byte(len(all)-len(b)-2), byte(len(all)-len(head)-2)
			return all
		}
	}
	b, mark := Begin(b, f)
	b = appendString(b, 1, key)
	return End(appendValue(b, 2, &attr.Value), mark)
}

func appendValue(b []byte, f Field, v *attribute.Value) []byte {
	b, mark := Begin(b, f)
	switch v.Type() {
	case attribute.STRING:
		// The specification keeps a value's invalid UTF-8 intact, as bytes.
		if s := v.AsString(); utf8.ValidString(s) {
			b = appendRaw(b, stringValue, s)
		} else {
			b = appendRaw(b, bytesValue, s)
		}
	case attribute.INT64:
		b = appendVarint(b, intValue, uint64(v.AsInt64()))
	case attribute.BOOL:
		b = appendVarint(b, boolValue, protowire.EncodeBool(v.AsBool()))
	case attribute.FLOAT64:
		b = appendDouble(b, doubleValue, v.AsFloat64())
	default:
		b = appendComposite(b, v)
	}
	return End(b, mark)
}

func appendComposite(b []byte, v *attribute.Value) []byte {
	switch v.Type() {
	case attribute.BYTESLICE:
		return appendRaw(b, bytesValue, v.AsByteSlice())
	case attribute.STRINGSLICE:
		return appendArray(b, v.AsStringSlice(), attribute.StringValue)
	case attribute.INT64SLICE:
		return appendArray(b, v.AsInt64Slice(), attribute.Int64Value)
	case attribute.BOOLSLICE:
		return appendArray(b, v.AsBoolSlice(), attribute.BoolValue)
	case attribute.FLOAT64SLICE:
		return appendArray(b, v.AsFloat64Slice(), attribute.Float64Value)
	case attribute.SLICE:
		return appendArray(b, v.AsSlice(), func(v attribute.Value) attribute.Value { return v })
	case attribute.MAP:
		b, mark := Begin(b, kvlistValue)
		return End(appendAttributes(b, 1, v.AsMap()), mark)
	case attribute.EMPTY:
		return b
	default: // a type from a later SDK
		return appendString(b, stringValue, v.String())
	}
}

func appendArray[T any](b []byte, elements []T, toValue func(T) attribute.Value) []byte {
	b, mark := Begin(b, arrayValue)
	var v attribute.Value
	for _, element := range elements {
		v = toValue(element)
		b = appendValue(b, 1, &v)
	}
	return End(b, mark)
}

// appendResource writes the fields that ResourceSpans, ResourceMetrics and
// ResourceLogs have in common.
func appendResource(b []byte, res *resource.Resource) []byte {
	b, mark := Begin(b, 1)
	b = End(appendSet(b, 1, res.Set()), mark)
	return appendString(b, 3, res.SchemaURL())
}

// appendScope writes the fields that ScopeSpans, ScopeMetrics and ScopeLogs
// have in common.
func appendScope(b []byte, scope *instrumentation.Scope) []byte {
	b, mark := Begin(b, 1)
	b = appendString(b, 1, scope.Name)
	b = appendString(b, 2, scope.Version)
	b = End(appendSet(b, 3, &scope.Attributes), mark)
	return appendString(b, 3, scope.SchemaURL)
}
