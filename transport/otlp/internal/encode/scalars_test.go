package encode

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
)

func TestTheQuickWayWritesAnAttributeAsTheGeneralWayDoes(t *testing.T) {
	same := func(attr attribute.KeyValue) {
		t.Helper()
		got, want := appendAttributes([]byte("before"), 9, []attribute.KeyValue{attr}), appendAttribute([]byte("before"), 9, &attr)
		if !bytes.Equal(got, want) {
			t.Fatalf("%q: got %q, want %q", attr.Key, got, want)
		}
	}
	letters := strings.Repeat("abcdefghijklmnopqrstuvwxyz", 5)
	for n := 1; n < len(letters); n++ {
		key := attribute.Key(letters[:n])
		for _, attr := range []attribute.KeyValue{key.Int(0), key.Int(300), key.Int64(math.MinInt64), key.Bool(true), key.Float64(0.1), {Key: key}} {
			same(attr)
		}
		for m := range len(letters) {
			same(key.String(letters[m:]))
		}
		for at := range n {
			spoiled := letters[:at] + "\xff" + letters[at+1:n]
			same(attribute.String(spoiled, "text"))
			same(attribute.String("key", spoiled))
		}
	}
}
