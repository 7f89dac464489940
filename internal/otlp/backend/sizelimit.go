package backend

import "time"

const (
	// A refusal of less than both of these suggests overload, and not a limit. To take
	// it for one would answer overload with many tiny requests.
	leastRefusedItems, leastRefusedBytes = 8, 16 << 10
	// A size that has been accepted is above suspicion for this long.
	acceptedFor = time.Minute
	// A limit is tested after firstTest requests, and after four times as many each
	// time that it holds, up to rarestTest.
	firstTest, rarestTest = 8, 2048
)

// A Size is that of a request, in items and in bytes of protobuf.
type Size struct{ Items, Bytes int }

// Within reports whether s is over other in neither way.
func (s Size) Within(other Size) bool { return s.Items <= other.Items && s.Bytes <= other.Bytes }

func (s Size) orLarger(other Size) Size {
	return Size{max(s.Items, other.Items), max(s.Bytes, other.Bytes)}
}

// A SizeLimit finds out whether a backend refuses requests for their size. It suspects
// that when all pieces of a refused request pass, and knows it when a request larger than
// those pieces is refused too. It cannot tell whether the items or the bytes were too
// many, so it limits both.
type SizeLimit struct {
	// known is zero without a limit, and refused the size that showed it.
	known, refused Size
	// untilTest counts down from spacing with each request that is accepted.
	untilTest, spacing int

	suspect suspectedSize
	// largest is the most that has been accepted, as of largestAt.
	largest   Size
	largestAt time.Time
}

// A suspectedSize is the size of a refused request that is being sent in pieces. passed is
// the largest piece accepted so far, and pending counts the items still to go.
type suspectedSize struct {
	refused, passed Size
	pending         int
	// otherData says that the request may not be divided, so later data goes in pieces instead.
	otherData bool
}

// Known returns the limit, which is zero if there is none.
func (l *SizeLimit) Known() Size { return l.known }

// Next returns the most that the next request may hold, or false if there is no limit.
func (l *SizeLimit) Next() (Size, bool) {
	switch s := l.suspect; {
	case s.otherData && s.pending > 0:
		return Size{(s.refused.Items + 1) / 2, (s.refused.Bytes + 1) / 2}, true
	case l.untilTest == 0:
		return Size{2 * l.known.Items, 2 * l.known.Bytes}, l.known.Items > 0
	}
	return l.known, true
}

// Over reports whether there is a limit, and a request of that size is over it.
func (l *SizeLimit) Over(size Size) bool { return l.known.Items > 0 && !size.Within(l.known) }

// sent notes a request as it starts. Only one at a time tests the limit.
func (l *SizeLimit) sent(size Size) {
	if l.Over(size) && size.Items > 1 && l.untilTest == 0 {
		l.spacing = min(max(4*l.spacing, firstTest), rarestTest)
		l.untilTest = l.spacing
	}
}

// Divided notes that a refused request is about to be sent in pieces. said is whether the
// backend has called it too large. With otherData, it may not be divided, and so what
// comes next is sent in such pieces instead.
func (l *SizeLimit) Divided(size Size, said, otherData bool, now time.Time) {
	l.suspect = suspectedSize{}
	tiny := size.Items < leastRefusedItems && size.Bytes < leastRefusedBytes
	if said || !tiny && (!size.Within(l.largest) || now.Sub(l.largestAt) > acceptedFor) {
		l.suspect = suspectedSize{refused: size, pending: size.Items, otherData: otherData}
	}
}

// Explained notes that a refusal had another cause than size.
func (l *SizeLimit) Explained() { l.suspect = suspectedSize{} }

// InDoubt reports whether a limit is suspected, and neither shown nor ruled out.
func (l *SizeLimit) InDoubt() bool { return l.suspect.refused.Items > 0 }

// Accepted notes an accepted request, and whether it was a piece of a refused one.
func (l *SizeLimit) Accepted(size Size, piece bool, now time.Time) {
	if now.Sub(l.largestAt) > acceptedFor {
		l.largest = Size{}
	}
	if !size.Within(l.largest) || size == l.largest {
		l.largest, l.largestAt = l.largest.orLarger(size), now
	}
	switch s := &l.suspect; {
	case s.pending > 0 && (piece || s.otherData):
		s.passed, s.pending = s.passed.orLarger(size), s.pending-size.Items
	case s.pending <= 0 && size.Items > s.passed.Items && size.Bytes > s.passed.Bytes, s.refused.Within(size):
		l.Explained()
	}
	switch {
	case !l.Over(size):
		l.untilTest = max(l.untilTest-1, 0)
	case l.refused.Within(size):
		l.known, l.untilTest = Size{}, 0
	default:
		l.known, l.untilTest, l.spacing = l.known.orLarger(size), 0, 0
	}
}

// Refused notes a refused request of several items. It reports whether the size is to
// blame, and whether that is news.
func (l *SizeLimit) Refused(size Size) (tooLarge, learned bool) {
	s := l.suspect
	if learned = l.InDoubt() && s.pending <= 0 && !size.Within(s.passed) && !l.Over(size); learned {
		l.known, l.refused, l.untilTest, l.spacing = s.passed, s.refused, firstTest, firstTest
		l.Explained()
	}
	return l.Over(size), learned
}
