package encode

import (
	"sync"

	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
)

// maxPooledItemBytes keeps one huge item from pinning its space.
const maxPooledItemBytes = 64 << 10

// An Item is a span or a log record that was encoded by itself, for a [Batch].
// Encoding it as it is made finds it still in the CPU's cache, and leaves the
// garbage collector nothing to scan while it waits.
type Item struct {
	resource *resource.Resource
	scope    instrumentation.Scope
	own      bool
	failed   bool
	data     []byte
}

var items = sync.Pool{New: func() any { return new(Item) }}

// Own reports whether it is a span that an exporter caused.
func (item *Item) Own() bool { return item.own }

// Failed reports whether it tells of an error or a panic.
func (item *Item) Failed() bool { return item.failed }

// Bytes returns the item as a field of its scope's message. They are valid until Release.
func (item *Item) Bytes() []byte { return item.data }

// Release offers the item for reuse. Nothing may refer to it.
func (item *Item) Release() {
	if cap(item.data) <= maxPooledItemBytes {
		items.Put(item)
	}
}
