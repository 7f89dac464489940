package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
)

// holdfast's own variables, which let an operator set what the options do.
const (
	spoolDirVariable         = "HOLDFAST_SPOOL_DIR"
	spoolBytesVariable       = "HOLDFAST_SPOOL_BYTES"
	queueBytesVariable       = "HOLDFAST_QUEUE_BYTES"
	maxAgeVariable           = "HOLDFAST_MAX_AGE"
	strictRetriesVariable    = "HOLDFAST_STRICT_RETRIES"
	fallbackEndpointVariable = "HOLDFAST_FALLBACK_ENDPOINT"
	fallbackHeadersVariable  = "HOLDFAST_FALLBACK_HEADERS"
)

// readOwnEnv reads the variables whose values an option simply replaces.
func (s *Settings) readOwnEnv() {
	s.room(queueBytesVariable, &s.Store.QueueBytes)
	s.room(spoolBytesVariable, &s.Store.SpoolBytes)
	s.variable(maxAgeVariable, func(value string) (err error) {
		s.Store.MaxAge, err = ParseTime(value)
		return err
	})
	s.variable(strictRetriesVariable, func(value string) error {
		switch strings.ToLower(value) {
		case "true", "1", "yes", "on":
			s.Destination.Strict = true
		case "false", "0", "no", "off":
		default:
			return errors.New("want true or false")
		}
		return nil
	})
}

func (s *Settings) room(name string, limit *int64) {
	s.variable(name, func(value string) error {
		n, err := parseSize(value)
		if err == nil {
			*limit = n
		}
		return err
	})
}

// fallbackFromEnv gives the exporter the variables' fallback, unless an option
// has given it one. The endpoint is a base for all signals.
func (s *Settings) fallbackFromEnv() {
	if len(s.FallbackOptions) > 0 {
		return
	}
	if getenv(fallbackEndpointVariable) == "" {
		s.variable(fallbackHeadersVariable, func(string) error { return errors.New(fallbackEndpointVariable + " is not set") })
	}
	s.variable(fallbackEndpointVariable, func(value string) error {
		opts := []func(*Settings){func(f *Settings) {
			if e, err := f.parseEndpoint(fallbackEndpointVariable, value); err != nil {
				f.problems = append(f.problems, err)
			} else {
				f.Host, f.Insecure, f.hasPath = e.host, e.plain, strings.Trim(e.path, "/") != ""
				f.setPath(e, true)
			}
			f.Headers = f.parseHeaders(fallbackHeadersVariable, getenv(fallbackHeadersVariable))
		}}
		// A bad option stops the constructor, which a bad variable must not.
		if trial := s.loadFallback(opts); len(trial.problems) > 0 {
			return trial.problems[0]
		}
		s.FallbackOptions = append(s.FallbackOptions, opts)
		return nil
	})
}

// spoolFromEnv gives the exporter the variable's spool, unless an option has
// given it one or has asked for no queue. The spool is shared, because every
// process and exporter that sees the variable will use it.
func (s *Settings) spoolFromEnv() {
	if s.Store.SpoolDir != "" {
		return
	}
	s.variable(spoolDirVariable, func(dir string) error {
		if s.NoQueue {
			return errors.New("the program uses WithoutQueue")
		}
		inMemory := s.Store
		inMemory.MaxAge = cmp.Or(inMemory.MaxAge, defaultMaxAge)
		s.withoutSpool = &inMemory
		s.SetSpool(dir, true)
		return nil
	})
}

// OpenPipeline calls open. If the variable asked for a spool that cannot be
// opened, it reports that and goes on without: a variable must not stop a program.
func (s *Settings) OpenPipeline(open func(*Settings) (*delivery.Pipeline, error)) (*delivery.Pipeline, error) {
	p, spoolErr := open(s)
	if spoolErr == nil || s.withoutSpool == nil {
		return p, spoolErr
	}
	s.Store = *s.withoutSpool
	p, err := open(s)
	if err == nil { // or else the spool was not to blame
		otel.Handle(fmt.Errorf("holdfast: %s is ignored, and %s are queued in memory: %w", spoolDirVariable, s.Signal.Noun, spoolErr))
	}
	return p, err
}
