package traceclient

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
)

// encodeSpans is encode.Spans for OTLP's types. It neither changes nor keeps all.
func encodeSpans(all []*tracepb.ResourceSpans, f selftrace.Filter) (program, own encode.Payload) {
	own.Own = true
	appendKind(&program, all, f, selftrace.User)
	appendKind(&own, all, f, selftrace.Own)
	return program, own
}

// appendKind adds the spans of one kind to p. A span that protobuf refuses,
// which it does for invalid UTF-8, takes no other with it.
func appendKind(p *encode.Payload, all []*tracepb.ResourceSpans, f selftrace.Filter, kind selftrace.Kind) {
	chosen, items := filter(all, func(_ *tracepb.ResourceSpans, ss *tracepb.ScopeSpans, span *tracepb.Span) bool {
		return kindOf(f, ss.GetScope(), span) == kind
	})
	err := appendSpans(p, chosen, items)
	if err == nil {
		return
	}
	before := p.Items
	valid, validItems := filter(chosen, func(rs *tracepb.ResourceSpans, ss *tracepb.ScopeSpans, span *tracepb.Span) bool {
		_, err := proto.Marshal(withScopes(rs, withSpans(ss, span)))
		return err == nil
	})
	_ = appendSpans(p, valid, validItems) // what it does not add is counted below
	p.Skipped, p.WhySkipped = p.Skipped+items-(p.Items-before), err
}

func appendSpans(p *encode.Payload, spans []*tracepb.ResourceSpans, items int) error {
	// TracesData is an export request on the wire, and links no gRPC service.
	data, err := proto.MarshalOptions{}.MarshalAppend(p.Data, &tracepb.TracesData{ResourceSpans: spans})
	if err == nil {
		p.Data, p.Items = data, p.Items+items
	}
	return err
}

func kindOf(f selftrace.Filter, scope *commonpb.InstrumentationScope, span *tracepb.Span) selftrace.Kind {
	var id trace.TraceID
	copy(id[:], span.GetTraceId())
	return f.Classify(id, scope.GetName(), func(want attribute.KeyValue) bool {
		return slices.ContainsFunc(span.GetAttributes(), func(kv *commonpb.KeyValue) bool {
			value := kv.GetValue()
			return kv.GetKey() == string(want.Key) &&
				(want.Value == attribute.StringValue(value.GetStringValue()) || want.Value == attribute.BoolValue(value.GetBoolValue()))
		})
	})
}

// filter returns the spans to keep, under their resources and scopes, and how
// many they are.
func filter(all []*tracepb.ResourceSpans, keep func(*tracepb.ResourceSpans, *tracepb.ScopeSpans, *tracepb.Span) bool) (kept []*tracepb.ResourceSpans, items int) {
	for _, rs := range all {
		var scopes []*tracepb.ScopeSpans
		for _, ss := range rs.GetScopeSpans() {
			spans := slices.DeleteFunc(slices.Clone(ss.GetSpans()), func(span *tracepb.Span) bool { return span == nil || !keep(rs, ss, span) })
			if len(spans) > 0 {
				scopes, items = append(scopes, withSpans(ss, spans...)), items+len(spans)
			}
		}
		if len(scopes) > 0 {
			kept = append(kept, withScopes(rs, scopes...))
		}
	}
	return kept, items
}

func withScopes(rs *tracepb.ResourceSpans, scopes ...*tracepb.ScopeSpans) *tracepb.ResourceSpans {
	return &tracepb.ResourceSpans{Resource: rs.GetResource(), SchemaUrl: rs.GetSchemaUrl(), ScopeSpans: scopes}
}

func withSpans(ss *tracepb.ScopeSpans, spans ...*tracepb.Span) *tracepb.ScopeSpans {
	return &tracepb.ScopeSpans{Scope: ss.GetScope(), SchemaUrl: ss.GetSchemaUrl(), Spans: spans}
}
