//go:build linux

package main

import "sync"

// A tally counts how often each span, log record or data point was seen.
type tally struct {
	mu   sync.Mutex
	seen map[string]int64
}

func (t *tally) add(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen == nil {
		t.seen = map[string]int64{}
	}
	t.seen[id]++
}

type counts struct {
	sent, missing int64
	// doubled counts extra copies: an item that is stored three times adds two.
	doubled int64
}

// compare goes item by item, so that a duplicate cannot hide a loss. It ignores
// what was only stored, such as the series for a histogram's buckets.
func compare(sent, stored *tally) counts {
	sent.mu.Lock()
	defer sent.mu.Unlock()
	stored.mu.Lock()
	defer stored.mu.Unlock()
	var c counts
	for id, n := range sent.seen {
		c.sent += n
		c.missing += max(0, n-stored.seen[id])
		c.doubled += max(0, stored.seen[id]-n)
	}
	return c
}
