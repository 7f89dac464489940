package store

// A costRatio is how much of a limit a byte of data has lately taken, with its
// compression and its bookkeeping. The zero value knows nothing.
type costRatio struct{ cost, bytes float64 }

// add notes an entry that has been stored at that cost.
func (r *costRatio) add(e *Entry, cost int64) {
	const kept = 1 - 1.0/64 // of the earlier entries' weight
	if cost > 0 {
		r.cost, r.bytes = r.cost*kept+float64(cost), r.bytes*kept+float64(e.Size)
	}
}

func (r *costRatio) value() float64 { return r.cost / max(r.bytes, 1) }
