package decode

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// longestNumber bounds the work of parsing one. Any double can be written in less.
const longestNumber = 400

// These do not quote the value, which is the sender's data.
var (
	errNotNumber  = errors.New("want a number")
	errNotWhole   = errors.New("want a whole number")
	errOutOfRange = errors.New("the number is out of range")
)

// appendBase64 decodes either alphabet, padded or not.
func appendBase64(b, text []byte) ([]byte, error) {
	encoding := base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	b, err := encoding.AppendDecode(b, bytes.TrimRight(text, "=\r\n"))
	if err != nil {
		return b, errors.New("want base64")
	}
	return b, nil
}

// appendID decodes hexadecimal, as OTLP asks, or the base64 of a plain protobuf
// library, which for an ID is always padded.
func appendID(b []byte, k kind, text []byte) (_ []byte, err error) {
	decode, before := hex.AppendDecode, len(b)
	if bytes.HasSuffix(text, []byte("=")) {
		decode = appendBase64
	}
	if b, err = decode(b, text); err != nil {
		return b, errors.New("want an ID in hexadecimal, of even length")
	}
	if len(text) == 0 {
		return b, nil
	}
	return b, checkID(k, len(b)-before)
}

// parseNumber returns the bits that the wire has for a number, or for the name of
// an enum's value.
func parseNumber(m *member, token []byte) (uint64, error) {
	if len(token) > longestNumber {
		return 0, errNotNumber
	}
	text := string(token)
	if i := slices.Index(m.enum, text); i >= 0 {
		return uint64(i), nil
	}
	if m.kind == doubleKind {
		f, err := parseFloat(text)
		return math.Float64bits(f), err
	}
	n, err := parseInteger(m.kind, text)
	if errors.Is(err, strconv.ErrSyntax) {
		if text, err = plainDigits(text); err != nil {
			return 0, err
		}
		n, err = parseInteger(m.kind, text)
	}
	if err != nil {
		return 0, errOutOfRange
	}
	return n, nil
}

func parseFloat(text string) (float64, error) {
	f, err := strconv.ParseFloat(text, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errOutOfRange
	case err != nil:
		return 0, errNotNumber
	}
	return f, nil
}

func parseInteger(k kind, text string) (uint64, error) {
	switch k {
	case uint32Kind, fixed32Kind:
		return strconv.ParseUint(text, 10, 32)
	case uint64Kind, fixed64Kind:
		return strconv.ParseUint(text, 10, 64)
	case int32Kind:
		n, err := strconv.ParseInt(text, 10, 32)
		return uint64(n), err
	case sint32Kind:
		n, err := strconv.ParseInt(text, 10, 32)
		return protowire.EncodeZigZag(n), err
	}
	n, err := strconv.ParseInt(text, 10, 64)
	return uint64(n), err
}

// plainDigits rewrites a whole number such as 1.5e18 exactly, which a float64
// could not do for a time in nanoseconds.
func plainDigits(text string) (string, error) {
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	// The float rules out the exponents that would take big.Rat long.
	switch f, err := parseFloat(text); {
	case err != nil:
		return "", err
	case f == 0 && strings.Trim(mantissa, "+-0.") == "":
		return "0", nil
	case f == 0 || f != math.Trunc(f):
		return "", errNotWhole
	case math.Abs(f) > math.MaxUint64:
		return "", errOutOfRange
	}
	exact, ok := new(big.Rat).SetString(text)
	if !ok || !exact.IsInt() {
		return "", errNotWhole
	}
	return exact.Num().String(), nil
}
