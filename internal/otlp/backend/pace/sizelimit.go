package pace

const (
	// minLimitBytes keeps one odd answer from cutting batches into single items.
	minLimitBytes = 16 << 10
	// A limit lasts for firstHold successes, and four times as many after each
	// further refusal, up to longestHold.
	firstHold, longestHold = 2, 2048
)

// A sizeLimit is what has been learned from requests that were too large. The
// limit lapses, since the answer may have been a stray or the backend's setting
// may change. The zero value is no limit.
type sizeLimit struct {
	// refused is the size of the latest request that was too large.
	refused         int
	hold, remaining int
}

// bytes returns the limit, or zero for none.
func (l *sizeLimit) bytes() int {
	if l.remaining == 0 {
		return 0
	}
	return max(l.refused/2, minLimitBytes)
}

func (l *sizeLimit) tooLarge(size int) {
	if limit := l.bytes(); limit > 0 && size >= l.refused {
		return // it was sent before the limit was known
	}
	l.hold = min(max(l.hold*4, firstHold), longestHold)
	l.refused, l.remaining = size, l.hold
}

func (l *sizeLimit) accepted(size int) {
	l.remaining = max(l.remaining-1, 0)
	if size >= l.refused {
		*l = sizeLimit{}
	}
}
