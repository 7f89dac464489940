package batcher

import "github.com/holdfast/holdfast/internal/otlp/encode"

// A Draft gathers the items of one batch.
type Draft[T any] interface {
	// Add is called under a lock, so it must run none of the application's code.
	Add(T)
	// Finish is the last call, and is made without the lock.
	Finish() encode.Payload
}

// Encoded returns a draft that copies items which are encoded already.
func Encoded() Draft[*encode.Item] { return encode.NewBatch() }

// Kept returns a source of drafts that keep their items, and encode them together.
func Kept[T any](encodeAll func([]T) (program, own encode.Payload)) func() Draft[T] {
	return func() Draft[T] { return &kept[T]{encodeAll: encodeAll} }
}

type kept[T any] struct {
	items     []T
	encodeAll func([]T) (program, own encode.Payload)
}

func (k *kept[T]) Add(item T) { k.items = append(k.items, item) }

// Finish returns whichever kind the draft holds: a batcher never mixes them.
func (k *kept[T]) Finish() encode.Payload {
	program, own := k.encodeAll(k.items)
	if own.Items+own.Skipped > 0 {
		return own
	}
	return program
}
