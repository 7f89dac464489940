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
		return l.newOuter(ln)
	}
	return NewListener(ln, opts...)
}

// newOuter returns a Listener that retries the errors which wrapper, a wrapper of l,
// adds to those of l. It has the settings of l, closes with it and shows in its
// status. It keeps a count of its own, because l may succeed each time just
// before the wrapper fails.
func (l *Listener) newOuter(wrapper net.Listener) *Listener {
	outer := NewListener(wrapper)
	outer.settings, outer.wrapped = l.settings, l
	outer.closed, outer.markClosed = l.closed, l.markClosed
	l.outer.Store(outer)
	return outer
}

// handledByWrapped reports whether l.wrapped has already dealt
// with err, so that it must not be retried or recorded again.
func (l *Listener) handledByWrapped(err error) bool {
	if l.wrapped == nil {
		return false
	}
	final := l.wrapped.final.Load()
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
