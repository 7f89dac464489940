package config

import (
	"cmp"
	"errors"

	"github.com/holdfast/holdfast/internal/setting"
)

// This file reads holdfast's own variables, which let an operator set what the
// options do.

// SpoolDirVariable names a shared spool for every exporter that has none.
const SpoolDirVariable = "HOLDFAST_SPOOL_DIR"

func (env environment) readLimits(q *Queue) {
	env.variable("HOLDFAST_QUEUE_BYTES", parsed(&q.Store.QueueBytes, parseSize))
	env.variable(spoolBytesVariable, parsed(&q.Store.SpoolBytes, parseSize))
	env.variable("HOLDFAST_MAX_AGE", parsed(&q.Store.MaxAge, ParseTime))
	q.Owner.Name = setting.Getenv("HOLDFAST_SPOOL_OWNER")
}

func (env environment) readStrictRetries(d *Destination) {
	env.variable("HOLDFAST_STRICT_RETRIES", parsed(&d.Backend.Strict, parseBool))
}

// readFallback gives the exporter the variables' fallback, unless an option
// has given it one. The endpoint is a base for all signals.
func (env environment) readFallback(s *Settings) {
	const endpointVariable, headersVariable = "HOLDFAST_FALLBACK_ENDPOINT", "HOLDFAST_FALLBACK_HEADERS"
	if setting.Getenv(endpointVariable) == "" {
		env.variable(headersVariable, func(string) error { return errors.New(endpointVariable + " is not set") })
	}
	if len(s.FallbackOptions) > 0 {
		return
	}
	env.variable(endpointVariable, func(value string) error {
		opts := []Option{func(f *Settings) {
			d := &f.Primary
			if a, err := parseAddress(endpointVariable, value, d.GRPC, &f.Problems); err != nil {
				f.failures = append(f.failures, err)
			} else {
				d.Host, d.Insecure, d.hasPath = a.host, a.plain, a.hasPath()
				d.setPath(a, true)
			}
			d.Headers = environment{env.signal, &f.Problems}.headers(headersVariable, d.GRPC)
		}}
		// A bad option stops the constructor, which a bad variable must not.
		if trial := loadFallback(s, opts); len(trial.failures) > 0 {
			return trial.failures[0]
		}
		s.FallbackOptions = append(s.FallbackOptions, opts)
		return nil
	})
}

// readSpool gives the exporter the variable's spool, unless an option has
// given it one or has asked for no queue. The spool is shared, because every
// process and exporter that sees the variable will use it.
func (env environment) readSpool(q *Queue) {
	if q.Store.SpoolDir != "" {
		return
	}
	env.variable(SpoolDirVariable, func(dir string) error {
		if q.NoQueue {
			return errors.New("the program uses WithoutQueue")
		}
		dir, err := setting.Path(dir)
		if dir == "" {
			return err
		}
		inMemory := q.Store
		inMemory.MaxAge = cmp.Or(inMemory.MaxAge, maxAgeInMemory)
		q.InMemory = &inMemory
		q.Store.SpoolDir, q.Store.Shared = dir, true
		return nil
	})
}

const spoolBytesVariable = "HOLDFAST_SPOOL_BYTES"

// SpoolBytesInEnv returns the variable's limit on a spool, or zero. Load warns of a bad one.
func SpoolBytesInEnv() (size int64) {
	_ = parsed(&size, parseSize)(setting.Getenv(spoolBytesVariable))
	return size
}
