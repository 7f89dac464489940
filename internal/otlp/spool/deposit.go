package spool

import (
	"fmt"
	"iter"
)

// exclusiveDeposits is the part for deposits on behalf of a process that had the part "".
// The next such process adopts them whatever their mark, as it does the files of its own part.
const exclusiveDeposits part = "0000000000000000"

// depositBytes is the size at which a deposit begins another segment. Space is freed a
// segment at a time, and the limit of the spool that will adopt them is not known.
const depositBytes = 256 << 10

// A Deposit is batches that are added to a spool on behalf of a process that has ended.
// They are adopted on the same terms as the segments that it wrote itself.
type Deposit struct {
	Identity Identity
	// Shared is that of the process's Config.
	Shared bool
	// Batches are in order of ID.
	Batches []Deposited
}

// Deposited is a batch and its request. Without a request it stands for items that were
// damaged, which the process that adopts it then counts as lost.
type Deposited struct {
	Batch
	Request []byte
}

// Segments yields the name and content of each sealed segment. To add one, write it
// elsewhere and rename it into the spool's directory.
func (d *Deposit) Segments() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		var codec Codec
		p := exclusiveDeposits
		if d.Shared {
			p = newPart()
		}
		for rest := d.Batches; len(rest) > 0; {
			segment := &Segment{base: newName(rest[0].ID, d.Identity.Mark, segmentSuffix)}
			var content []byte
			var summary Summary
			for labels := d.Identity.Terms.addTo(nil); len(rest) > 0 && len(content) < depositBytes && summary.Batches < maxRecords; labels = nil {
				b := rest[0]
				b.Size = max(len(b.Request), 1) // so that a missing request does not pass for an empty one
				_, record := encodeRecord(segment.salt(), b.Batch, summary.Items, labels, codec.Compress(b.Request))
				content, rest = append(content, record...), rest[1:]
				summary.Add(b.Batch)
			}
			if !yield(p.fileName(segment.base), append(content, encodeSeal(segment.salt(), summary)...)) {
				return
			}
		}
	}
}

// Walk yields the batches as the function Walk will once they are added.
func (d *Deposit) Walk() iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		for _, b := range d.Batches {
			b.Size = len(b.Request)
			e, err := &Entry{Batch: b.Batch, Left: Range{Hi: b.Items}, Mark: d.Identity.Mark.String(), request: b.Request}, error(nil)
			if b.Size == 0 {
				e, err = nil, fmt.Errorf("%d items are damaged", b.Items)
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// IsFor reports whether a process with that identity and kind of spool adopts the deposit.
func (d *Deposit) IsFor(id Identity, shared bool) bool {
	return !shared && !d.Shared || id.mayAdopt(d.Identity.Mark.String(), d.Identity.Terms)
}
