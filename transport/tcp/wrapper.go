package tcp

import (
	"errors"
	"net"
	"reflect"
)

// listenerFor returns the Listener through which Serve accepts from ln.
func listenerFor(ln net.Listener, opts []Option) *Listener {
	if l, ok := ln.(*Listener); ok {
		return l
	}
	if l := findListener(ln); l != nil {
		return l.cover(ln)
	}
	return NewListener(ln, opts...)
}

// cover returns a Listener that retries the errors which wrapper, a wrapper of l,
// adds to those of l. It has the settings of l, closes with it and shows in its
// status. It keeps a count of its own, because l may succeed each time just
// before the wrapper fails.
func (l *Listener) cover(wrapper net.Listener) *Listener {
	above := NewListener(wrapper)
	above.settings, above.beneath = l.settings, l
	above.closed, above.markClosed = l.closed, l.markClosed
	l.above.Store(above)
	return above
}

// cameFromBeneath reports whether the Listener that l covers has already dealt
// with err, so that it must not be retried or recorded again.
func (l *Listener) cameFromBeneath(err error) bool {
	if l.beneath == nil {
		return false
	}
	final := l.beneath.final.Load()
	return final != nil && errors.Is(err, *final)
}

// findListener returns the Listener that ln is or embeds, if any. Serve needs it
// to inherit its options and to wake it when a connection closes.
//
// This takes reflection because package net has no Unwrap for listeners, and
// tls.NewListener returns an unexported type. What such wrappers have in common
// is an embedded field named Listener. It runs once for each Serve.
func findListener(ln net.Listener) *Listener {
	const maxDepth = 8 // in case of a cycle
	for range maxDepth {
		if l, ok := ln.(*Listener); ok {
			return l
		}
		v := reflect.Indirect(reflect.ValueOf(ln))
		if v.Kind() != reflect.Struct {
			break
		}
		field, ok := v.Type().FieldByName("Listener")
		if !ok || !field.Anonymous || len(field.Index) > 1 {
			break
		}
		ln, _ = reflect.TypeAssert[net.Listener](v.Field(field.Index[0]))
	}
	return nil
}
