package spool

import (
	"bytes"
	"encoding/hex"
	"io"
	"maps"
	"time"
)

// A Mark is a hash of the backend and the credentials that a file is for. It is part of
// the file's name.
type Mark [6]byte

func (m Mark) String() string { return hex.EncodeToString(m[:]) }

// Terms are what a file tells processes with another mark: which of them may adopt it,
// and when the rest may delete it. Files of earlier releases have none, which is the
// zero value.
type Terms struct {
	// Tenant is a hash of the headers that are not credentials.
	Tenant uint64
	// Owner is a hash of whom the user says that the data belongs to, or zero.
	Owner  uint64
	MaxAge time.Duration
}

const (
	// termsLabel is on the first record of a segment, and begins the second line of a note.
	termsLabel = "terms"
	termsSize  = 3*8 + 4
)

// encode gives the terms a checksum of their own, so that they can be read without the
// rest of their record.
func (t Terms) encode() string {
	var b []byte
	for _, n := range []uint64{t.Tenant, t.Owner, uint64(t.MaxAge)} {
		b = bigEndian.AppendUint64(b, n)
	}
	return hex.EncodeToString(saltOf(termsLabel).sign(b))
}

// addTo returns the labels of a segment's first record.
func (t Terms) addTo(labels Labels) Labels {
	if t == (Terms{}) {
		return labels
	}
	all := Labels{termsLabel: t.encode()}
	maps.Copy(all, labels)
	return all
}

// decodeTerms returns the zero value for damaged terms.
func decodeTerms(text string) Terms {
	b, err := hex.DecodeString(text)
	if err != nil || len(b) != termsSize || !saltOf(termsLabel).signed(b) {
		return Terms{}
	}
	return Terms{bigEndian.Uint64(b), bigEndian.Uint64(b[8:]), time.Duration(bigEndian.Uint64(b[16:]))}
}

// An Identity decides which files a process adopts, and is stored with those that it writes.
type Identity struct {
	Mark  Mark
	Terms Terms
	// OwnsDirectory makes the process the owner of every file, whichever that names.
	OwnsDirectory bool
}

// mayAdopt reports whether the process may send a file with that mark and these terms.
func (id Identity) mayAdopt(mark string, t Terms) bool {
	if t != (Terms{}) && t.Tenant != id.Terms.Tenant {
		return false
	}
	return mark == id.Mark.String() || id.OwnsDirectory || t.Owner != 0 && t.Owner == id.Terms.Owner
}

// terms reads the terms of a segment. It has none if its first header is damaged.
func (r *reader) terms() (Terms, error) {
	start := make([]byte, headerSize+2*(len(termsLabel)+termsSize)) // which is more than they take
	n, err := r.ReadAt(start, 0)
	if n < headerSize {
		return Terms{}, ignore(err, io.EOF)
	}
	var labels Labels
	if h, ok := decodeHeader(r.segment.salt(), start[:headerSize]); ok {
		labels, _ = decodeLabels(start[headerSize:n][:min(h.labelBytes, n-headerSize)])
	}
	return decodeTerms(labels[termsLabel]), ignore(err, io.EOF)
}

// termsOfNote returns the terms in a note's file.
func termsOfNote(file []byte) Terms {
	_, rest, _ := bytes.Cut(file, []byte("\n"+termsLabel+" "))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return decodeTerms(string(line))
}
