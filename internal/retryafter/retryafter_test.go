package retryafter_test

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/retryafter"
)

var now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func date(offset time.Duration) string { return now.Add(offset).Format(http.TimeFormat) }

var parseCases = []struct {
	name, value, date string
	want              time.Duration
}{
	{"absent", "", "", 0},
	{"seconds", "30", "", 30 * time.Second},
	{"padded", " 30\t", "", 30 * time.Second},
	{"fraction", "1.5", "", 1500 * time.Millisecond},
	{"zero", "0", "", 0},
	{"negative", "-5", "", 0},
	{"junk", "soon", "", 0},
	{"two points", "1.2.3", "", 0},
	{"not a number", "NaN", "", 0},
	{"exponent", "1e9", "", 0},
	{"30 digits", strings.Repeat("9", 30), "", math.MaxInt64},
	{"400 digits", strings.Repeat("9", 400), "", math.MaxInt64},
	{"date", date(time.Minute), "", time.Minute},
	{"obsolete date", "Sunday, 01-Mar-26 12:00:10 GMT", "", 10 * time.Second},
	{"past date", date(-time.Minute), "", 0},
	{"far date", "Fri, 31 Dec 9999 23:59:59 GMT", "", math.MaxInt64},
	{"server an hour ahead", date(time.Hour + 5*time.Second), date(time.Hour), 5 * time.Second},
	{"server an hour behind", date(-time.Hour + 5*time.Second), date(-time.Hour), 5 * time.Second},
	{"junk Date", date(time.Minute), "today", time.Minute},
}

func TestParse(t *testing.T) {
	for _, tc := range parseCases {
		if got := retryafter.Parse(http.Header{"Retry-After": {tc.value}, "Date": {tc.date}}, now); got != tc.want {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}

func TestSetRoundsUp(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "1", 0: "1", 100 * time.Millisecond: "1", time.Second: "1",
		time.Second + 1: "2", math.MaxInt64: "9223372037",
	} {
		h := http.Header{}
		retryafter.Set(h, d)
		if got := h.Get("Retry-After"); got != want {
			t.Errorf("%v: got %q, want %q", d, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, tc := range parseCases {
		f.Add(tc.value, tc.date)
	}
	f.Fuzz(func(t *testing.T, value, date string) {
		h := http.Header{"Retry-After": {value}, "Date": {date}}
		wait := retryafter.Parse(h, now)
		if wait < 0 {
			t.Fatalf("negative wait %v", wait)
		}
		retryafter.Set(h, wait)
		// Float seconds are exact to well under a millisecond in this range.
		if again := retryafter.Parse(h, now); again < wait-time.Millisecond {
			t.Fatalf("%v became %v when passed on", wait, again)
		}
	})
}
