package config

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// These errors leave out the text, which may be a secret put in the wrong place.
var (
	errSize   = errors.New(`want a size above zero, such as "64 MiB" or "1gb"`)
	errNoUnit = errors.New(`a number this small needs a unit, such as "MiB"`)
	errTime   = errors.New(`want a time above zero with its unit, such as "90m", "1h 30m" or "2 days"`)
)

// parseSize reads a number of bytes, with a decimal or a binary unit or none.
func parseSize(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	// The library skips commas, and would read "1,5 GB" as 15.
	if err != nil || n == 0 || n > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errSize
	}
	// Whoever writes 64 means megabytes, and would lose every batch that waits.
	if n < 1<<10 && strings.Trim(text, "0123456789.") == "" {
		return 0, errNoUnit
	}
	return int64(n), nil
}

const day = 24 * time.Hour

var (
	timePart  = regexp.MustCompile(`^(\d*\.?\d+)\s*([a-z]+)\s*`)
	timeUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day,
		"w": 7 * day, "week": 7 * day,
	}
)

// ParseTime reads a length of time. Unlike time.ParseDuration it takes spaces,
// any case, words and days.
func ParseTime(text string) (time.Duration, error) {
	var total float64
	for text = strings.ToLower(text); text != ""; {
		part := timePart.FindStringSubmatch(text)
		if part == nil {
			return 0, errTime
		}
		n, err := strconv.ParseFloat(part[1], 64)
		unit := cmp.Or(timeUnits[part[2]], timeUnits[strings.TrimSuffix(part[2], "s")])
		if err != nil || unit == 0 {
			return 0, errTime
		}
		total, text = total+n*float64(unit), text[len(part[0]):]
	}
	if total < 1 || total >= math.MaxInt64 {
		return 0, errTime
	}
	return time.Duration(total), nil
}

func parseMilliseconds(text string) (time.Duration, error) {
	millis, err := strconv.ParseInt(text, 10, 64)
	if err != nil || millis < 0 || millis > math.MaxInt64/int64(time.Millisecond) {
		return 0, errors.New("want a whole number of milliseconds")
	}
	return time.Duration(millis) * time.Millisecond, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "1", "yes", "on":
		return true, nil
	case "false", "0", "no", "off":
		return false, nil
	}
	return false, errors.New("want true or false")
}
