package view

// maxGroups bounds the distinct names. More would not make a readable page.
const maxGroups = 100

// store holds what a Recorder keeps, under the Recorder's lock.
type store struct {
	started  millis
	revision uint64 // counts changes
	groups   map[label]*group
	running  map[callKey]*call
	// evictedGroups counts the groups removed to make room for others.
	evictedGroups int64

	// Each has its own limit, so that successes cannot evict failures.
	untroubled, troubled, transitions pool
}

type callKey struct {
	trace traceID
	span  spanID
}

func newStore(maxBytes int, now millis) *store {
	eighth := maxBytes / 8
	return &store{
		started:     now,
		groups:      make(map[label]*group),
		running:     make(map[callKey]*call),
		untroubled:  pool{limit: 2 * eighth},
		troubled:    pool{limit: 5 * eighth},
		transitions: pool{limit: eighth},
	}
}

func (s *store) add(o *observation) {
	s.revision++
	if o.kind == kindTransition || o.kind == kindSwitch {
		g, t := s.group(o.label, true), newTransition(o)
		t.ID = s.revision
		s.keep(t, g.bucket(&s.transitions, ""), transitionSize+t.bytes)
		return
	}

	key := callKey{o.TraceID, o.SpanID}
	if o.kind == kindAttempt {
		key.span = o.parent
	}
	c := s.running[key]
	if c == nil {
		// The call is new, or was evicted and is brought back by this span.
		c = &call{slot: slot{ID: s.revision}, origin: o.origin, span: span{SpanID: key.span, Start: o.Start}, Outcome: outcomeRunning}
	}
	if o.kind == kindAttempt {
		c.addAttempt(newAttempt(o.span))
	} else {
		c.update(o.span)
	}

	g := s.group(o.label, c.Troubled)
	if g == nil {
		return
	}
	if c.End != 0 {
		delete(s.running, key)
		g.countCall(c)
	} else {
		s.running[key] = c
		if o.kind == kindAttempt && o.End != 0 {
			g.countAttempt(c.last())
		}
	}
	p := &s.untroubled
	if c.Troubled {
		p = &s.troubled
	}
	s.keep(c, g.bucket(p, c.Outcome), c.size())
}

func (s *store) keep(it item, b *bucket, size int) {
	it.itemSlot().revision = s.revision
	b.put(it, size)
	for old := b.pool.nextToEvict(); old != nil; old = b.pool.nextToEvict() {
		s.evict(old)
	}
}

func (s *store) evict(it item) {
	g := it.itemSlot().bucket.group
	it.itemSlot().unlink()
	if c, ok := it.(*call); !ok {
		g.evictedTransitions = true
	} else if c.End == 0 {
		delete(s.running, callKey{c.TraceID, c.SpanID})
	} else {
		g.evicted++
	}
}

// group finds or makes the group for a span. It returns nil if there is no
// room, which for a troubled span there always is.
func (s *store) group(l label, troubled bool) *group {
	g := s.groups[l]
	if g == nil {
		if len(s.groups) == maxGroups && !s.evictGroup(troubled) {
			return nil
		}
		g = newGroup(l)
		s.groups[l] = g
	}
	g.used, g.troubled = s.revision, g.troubled || troubled
	return g
}

// evictGroup removes the group that has been idle longest. A troubled group goes
// only if all are troubled, and only to make room for another troubled one.
func (s *store) evictGroup(forTroubled bool) bool {
	var idlest *group
	for _, g := range s.groups {
		if idlest == nil || idlest.troubled && !g.troubled || idlest.troubled == g.troubled && g.used < idlest.used {
			idlest = g
		}
	}
	if idlest.troubled && !forTroubled {
		return false
	}
	for _, b := range idlest.buckets {
		for it := b.oldest(); it != nil; it = b.oldest() {
			s.evict(it)
		}
		b.removeFromPool()
	}
	delete(s.groups, idlest.label)
	s.evictedGroups++
	return true
}
