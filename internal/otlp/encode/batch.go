package encode

import (
	"encoding/binary"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/otlp/spare"
)

// A Batch sorts items by resource and scope as they are added. Each group
// grows in its own reused buffer, so that the request is assembled with one
// copy into a buffer of the right size.
type Batch struct {
	resources []group
	scopes    []group
	indexOf   map[scopeKey]int    // in scopes
	placeOf   map[resourceKey]int // in resources

	// Items come in runs, so remember where the last one went.
	lastResource *resource.Resource
	lastScope    scopeID
	last         *group
}

// group is a ResourceSpans or a ScopeSpans, or their like, without its tag.
type group struct {
	body   []byte
	items  int
	scopes []int // of a resource
	size   int   // of a resource with its scopes
}

type resourceKey struct {
	attrs     attribute.Distinct
	schemaURL string
}

type scopeKey struct {
	resource resourceKey
	scope    scopeID
}

// A scopeID is quicker to compare than a scope, whose attributes are compared
// one by one.
type scopeID struct {
	name, version, schemaURL string
	attrs                    attribute.Distinct
}

func idOf(scope *instrumentation.Scope) scopeID {
	return scopeID{scope.Name, scope.Version, scope.SchemaURL, scope.Attributes.Equivalent()}
}

// is spares the copy that comparing with idOf would make.
func (id *scopeID) is(scope *instrumentation.Scope) bool {
	return id.name == scope.Name && id.version == scope.Version && id.schemaURL == scope.SchemaURL && id.attrs == scope.Attributes.Equivalent()
}

var batches spare.Pool[*Batch]

// NewBatch returns an empty batch.
func NewBatch() *Batch {
	if used, ok := batches.Get(); ok {
		return used
	}
	return &Batch{indexOf: map[scopeKey]int{}, placeOf: map[resourceKey]int{}}
}

// Add copies item into the batch, and returns the copy, which stays as it is until Release.
// It runs none of the application's code.
func (batch *Batch) Add(item *Item) []byte {
	into := batch.next(item.resource, &item.scope)
	into.body = append(into.body, item.data...)
	return into.body[len(into.body)-len(item.data):]
}

// next counts an item and returns the group to append it to.
func (batch *Batch) next(res *resource.Resource, scope *instrumentation.Scope) *group {
	if batch.last == nil || res != batch.lastResource || !batch.lastScope.is(scope) {
		batch.lastResource, batch.lastScope, batch.last = res, idOf(scope), batch.find(res, scope)
	}
	batch.last.items++
	// append grows a large buffer by a quarter, and so would copy it many times.
	if body := batch.last.body; cap(body)-len(body) < min(len(body)/2, 4<<10) {
		batch.last.body = slices.Grow(body, len(body))
	}
	return batch.last
}

func (batch *Batch) find(res *resource.Resource, scope *instrumentation.Scope) *group {
	key := scopeKey{resourceKey{res.Equivalent(), res.SchemaURL()}, idOf(scope)}
	if index, ok := batch.indexOf[key]; ok {
		return &batch.scopes[index]
	}
	place, ok := batch.placeOf[key.resource]
	if !ok {
		place = len(batch.resources)
		batch.placeOf[key.resource] = place
		r := extend(&batch.resources)
		r.body = appendResource(r.body, res)
	}
	batch.indexOf[key] = len(batch.scopes)
	batch.resources[place].scopes = append(batch.resources[place].scopes, len(batch.scopes))
	s := extend(&batch.scopes)
	s.body = appendScope(s.body, scope)
	return s
}

// extend adds an empty group, with the buffers of one used before if it can.
func extend(groups *[]group) *group {
	*groups = slices.Grow(*groups, 1)[:len(*groups)+1]
	added := &(*groups)[len(*groups)-1]
	*added = group{body: added.body[:0], scopes: added.scopes[:0]}
	return added
}

// Finish is Request and then Release.
func (batch *Batch) Finish() Payload {
	defer batch.Release()
	return batch.Request()
}

// Request assembles the request. Call it once.
func (batch *Batch) Request() Payload {
	var p Payload
	total := 0
	for i := range batch.resources {
		r := &batch.resources[i]
		r.size = len(r.body)
		for _, s := range r.scopes {
			r.size += 1 + protowire.SizeBytes(len(batch.scopes[s].body))
			r.items += batch.scopes[s].items
		}
		total, p.Items = total+1+protowire.SizeBytes(r.size), p.Items+r.items
	}
	p.Data = Buffer(total)
	for i := range batch.resources {
		r := &batch.resources[i]
		p.Data = binary.AppendUvarint(append(p.Data, Field(1).tag(protowire.BytesType)), uint64(r.size))
		p.Data = append(p.Data, r.body...)
		for _, s := range r.scopes {
			p.Data = appendRaw(p.Data, 2, batch.scopes[s].body)
		}
	}
	return p
}

// Release offers the batch for reuse. Nothing may refer to it.
func (batch *Batch) Release() {
	retained := 0
	for _, groups := range [][]group{batch.resources, batch.scopes} {
		for _, unused := range groups[:cap(groups)] {
			retained += cap(unused.body)
		}
	}
	clear(batch.indexOf)
	clear(batch.placeOf)
	*batch = Batch{resources: batch.resources[:0], scopes: batch.scopes[:0], indexOf: batch.indexOf, placeOf: batch.placeOf}
	batches.Put(batch, retained)
}
