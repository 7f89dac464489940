//go:build !race || go1.27

package check

const timersShareRaceContext = false
