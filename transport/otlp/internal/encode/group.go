package encode

import (
	"encoding/binary"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/protobuf/encoding/protowire"
)

// grouper sorts items by resource and scope as they are encoded. Each group
// grows in its own reused buffer, so that the request is assembled with one
// copy into a buffer of the right size.
type grouper struct {
	resources []group
	scopes    []group
	indexOf   map[scopeKey]int    // in scopes
	placeOf   map[resourceKey]int // in resources

	// Items come in runs, so remember where the last one went.
	lastResource *resource.Resource
	lastScope    instrumentation.Scope
	last         *group
}

// group is a ResourceSpans or a ScopeSpans, or their like, without its tag.
type group struct {
	body   []byte
	items  int
	own    bool
	scopes []int // of a resource
	size   int   // of a resource with its scopes
}

type resourceKey struct {
	attrs     attribute.Distinct
	schemaURL string
	own       bool
}

type scopeKey struct {
	resource                 resourceKey
	name, version, schemaURL string
	attrs                    attribute.Distinct
}

var groupers = sync.Pool{New: func() any {
	return &grouper{indexOf: map[scopeKey]int{}, placeOf: map[resourceKey]int{}}
}}

// next counts an item and returns the group to append it to.
func (g *grouper) next(res *resource.Resource, scope *instrumentation.Scope, own bool) *group {
	if g.last == nil || res != g.lastResource || own != g.last.own || *scope != g.lastScope {
		g.lastResource, g.lastScope, g.last = res, *scope, g.find(res, scope, own)
	}
	g.last.items++
	return g.last
}

func (g *grouper) find(res *resource.Resource, scope *instrumentation.Scope, own bool) *group {
	key := scopeKey{
		resourceKey{res.Equivalent(), res.SchemaURL(), own},
		scope.Name, scope.Version, scope.SchemaURL, scope.Attributes.Equivalent(),
	}
	if index, ok := g.indexOf[key]; ok {
		return &g.scopes[index]
	}
	place, ok := g.placeOf[key.resource]
	if !ok {
		place = len(g.resources)
		g.placeOf[key.resource] = place
		r := extend(&g.resources, own)
		r.body = appendResource(r.body, res)
	}
	g.indexOf[key] = len(g.scopes)
	g.resources[place].scopes = append(g.resources[place].scopes, len(g.scopes))
	s := extend(&g.scopes, own)
	s.body = appendScope(s.body, scope)
	return s
}

// extend adds an empty group, with the buffers of one used before if it can.
func extend(groups *[]group, own bool) *group {
	*groups = slices.Grow(*groups, 1)[:len(*groups)+1]
	added := &(*groups)[len(*groups)-1]
	*added = group{body: added.body[:0], scopes: added.scopes[:0], own: own}
	return added
}

// finish assembles the request, own spans last, and gives g back to the pool.
func (g *grouper) finish() Payload {
	defer g.release()
	var p Payload
	total := 0
	for i := range g.resources {
		r := &g.resources[i]
		r.size = len(r.body)
		for _, s := range r.scopes {
			r.size += 1 + protowire.SizeBytes(len(g.scopes[s].body))
			r.items += g.scopes[s].items
		}
		size := 1 + protowire.SizeBytes(r.size)
		total, p.Items = total+size, p.Items+r.items
		if r.own {
			p.OwnBytes, p.OwnItems = p.OwnBytes+size, p.OwnItems+r.items
		}
	}
	p.Data = g.appendResources(g.appendResources(newRequest(total), false), true)
	return p
}

func (g *grouper) appendResources(b []byte, own bool) []byte {
	for i := range g.resources {
		if r := &g.resources[i]; r.own == own {
			b = binary.AppendUvarint(append(b, field(1).tag(protowire.BytesType)), uint64(r.size))
			b = append(b, r.body...)
			for _, s := range r.scopes {
				b = appendRaw(b, 2, g.scopes[s].body)
			}
		}
	}
	return b
}

func (g *grouper) release() {
	retained := 0
	for _, groups := range [][]group{g.resources, g.scopes} {
		for _, unused := range groups[:cap(groups)] {
			retained += cap(unused.body)
		}
	}
	if retained > maxPooledBytes {
		return
	}
	clear(g.indexOf)
	clear(g.placeOf)
	*g = grouper{resources: g.resources[:0], scopes: g.scopes[:0], indexOf: g.indexOf, placeOf: g.placeOf}
	groupers.Put(g)
}
