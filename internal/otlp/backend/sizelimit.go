package backend

// A refusal of less than both of these suggests overload, and not a limit. To take it for
// one would answer overload with many tiny requests.
const leastRefusedItems, leastRefusedBytes = 8, 16 << 10

// rarestTest is the most requests between two tests of a limit.
const rarestTest = 2048

// A Size is that of a request, in items and in bytes of protobuf.
type Size struct{ Items, Bytes int }

// Within reports whether s is over other in neither way.
func (s Size) Within(other Size) bool { return s.Items <= other.Items && s.Bytes <= other.Bytes }

// A SizeLimit finds out whether a backend refuses requests for their size. After a refusal it
// holds requests to half of that size, until as many items have passed. Then it allows a
// larger one as a test, and knows the limit once two tests are refused. It cannot tell whether the
// items or the bytes were too many, so it limits both.
type SizeLimit struct {
	// suspected, unless it is zero, goes before known.
	known, suspected bounds
	// firm says that suspected comes from a refusal that is not retryable.
	firm bool
	// untilTest counts the items that must still pass, and interval is the requests between tests.
	untilTest, interval int
}

// bounds are the size that requests are held to, and one that was refused.
type bounds struct{ allowed, refused Size }

func (l *SizeLimit) current() *bounds {
	if l.InDoubt() {
		return &l.suspected
	}
	return &l.known
}

// Known returns the limit, which is zero if there is none.
func (l *SizeLimit) Known() Size { return l.known.allowed }

// InDoubt reports whether a limit is suspected, and neither shown nor ruled out.
func (l *SizeLimit) InDoubt() bool { return l.suspected != bounds{} }

// Next returns the most that the next request may hold, or false if there is no limit.
func (l *SizeLimit) Next() (Size, bool) {
	size := l.current().allowed
	if l.untilTest <= 0 {
		size = Size{2 * size.Items, 2 * (size.Bytes + 1)}
	}
	return size, size.Items > 0
}

// Over reports whether there is a limit, and a request of that size is over it.
func (l *SizeLimit) Over(size Size) bool {
	allowed := l.current().allowed
	return allowed.Items > 0 && !size.Within(allowed)
}

// Suspect notes a refused request whose size may be at fault.
func (l *SizeLimit) Suspect(size Size, firm bool) {
	if size.Items >= leastRefusedItems || size.Bytes >= leastRefusedBytes {
		half := (size.Items + 1) / 2
		l.suspected = bounds{Size{half, (size.Bytes/size.Items + 1) * half}, size}
		l.untilTest, l.interval, l.firm = size.Items, 0, firm
	}
}

// Explained notes that a single item was refused, and so may be why larger requests were. The tests
// so far then show nothing. The suspicion stays if either refusal was retryable: finding a limit on
// the backoff curve takes so long that the data may have grown too old meanwhile.
func (l *SizeLimit) Explained(firm bool) {
	if l.InDoubt() {
		l.interval = 0
	}
	if firm && l.firm {
		l.suspected = bounds{}
	}
}

// Accepted notes an accepted request.
func (l *SizeLimit) Accepted(size Size) {
	switch b := l.current(); {
	case !l.Over(size):
		l.untilTest -= size.Items
	case b.refused.Within(size), l.InDoubt() && b.refused.Items <= size.Items:
		*b = bounds{}
	default:
		b.allowed = Size{max(b.allowed.Items, size.Items), max(b.allowed.Bytes, size.Bytes)}
		l.untilTest, l.interval = 0, 0
	}
}

// Refused notes that a request over the limit was refused. It reports whether that has shown
// a new limit. One that holds is tested ever more rarely.
func (l *SizeLimit) Refused() (learned bool) {
	if l.untilTest > 0 { // it was no test, but started before the limit was set
		return false
	}
	if learned = l.InDoubt() && l.interval > 0; learned {
		l.known, l.suspected = l.suspected, bounds{}
	}
	l.interval = min(4*max(l.interval, 2), rarestTest)
	l.untilTest = l.interval * l.current().allowed.Items
	return learned
}
