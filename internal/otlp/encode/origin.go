package encode

import (
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
)

// maxOrigins bounds the memory of a program that makes a scope for each item.
const maxOrigins = 1024

// An Origin is a resource and a scope, as the fields that come before the items in a
// ResourceSpans and a ScopeSpans, or their like. It never changes.
type Origin struct{ Resource, Scope []byte }

// NewOrigin encodes a resource and a scope.
func NewOrigin(res *resource.Resource, scope *instrumentation.Scope) *Origin {
	return &Origin{appendResource(nil, res), appendScope(nil, scope)}
}

// Origins encodes each origin once. The zero value is ready.
type Origins struct {
	known map[scopeKey]*Origin

	lastResource *resource.Resource
	lastScope    scopeID
	last         *Origin
}

// Of returns the origin of item. It runs none of the application's code.
func (o *Origins) Of(item *Item) *Origin {
	if o.last != nil && item.resource == o.lastResource && o.lastScope.is(&item.scope) {
		return o.last
	}
	key := scopeKey{resourceKey{item.resource.Equivalent(), item.resource.SchemaURL()}, idOf(&item.scope)}
	origin := o.known[key]
	if origin == nil {
		if o.known == nil || len(o.known) >= maxOrigins {
			o.known = map[scopeKey]*Origin{}
		}
		origin = NewOrigin(item.resource, &item.scope)
		o.known[key] = origin
	}
	o.lastResource, o.lastScope, o.last = item.resource, key.scope, origin
	return origin
}

// A Part is what [Item.Bytes] returned, with the item's origin.
type Part struct {
	Origin *Origin
	Data   []byte
}

// Assemble returns the request that holds parts. Those of one origin keep their order.
func Assemble(parts []Part) (request []byte) {
	var origins []*Origin
	items := map[*Origin][]byte{}
	for _, p := range parts {
		if _, seen := items[p.Origin]; !seen {
			origins = append(origins, p.Origin)
		}
		items[p.Origin] = append(items[p.Origin], p.Data...)
	}
	for _, origin := range origins {
		b, byResource := Begin(request, 1)
		b, byScope := Begin(append(b, origin.Resource...), 2)
		b = append(append(b, origin.Scope...), items[origin]...)
		request = End(End(b, byScope), byResource)
	}
	return request
}
