// Package exporter opens pipelines from settings. The public exporters and the
// holdfast command all start here.
package exporter

import (
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/httpwire"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// New is Load and Open, with the error of an exporter's constructor.
func New[O ~config.Option](signal *encode.Signal, opts []O) (p *delivery.Pipeline, s *config.Settings, err error) {
	if s, err = Load(signal, opts); err == nil {
		p, err = Open(s, Dial)
	}
	if err != nil {
		return nil, nil, cannotStart(signal, err)
	}
	if s.Opened != nil {
		s.Opened(p)
	}
	return p, s, nil
}

func cannotStart(signal *encode.Signal, err error) error {
	return fmt.Errorf("holdfast: exporter of %s: %w", signal.Name, err)
}

// Load is config.Load, with the warnings reported to the error handler.
func Load[O ~config.Option](signal *encode.Signal, opts []O) (*config.Settings, error) {
	s, warnings, err := config.Load(signal, opts)
	for _, warning := range warnings {
		otel.Handle(fmt.Errorf("holdfast: %w", warning))
	}
	return s, err
}

// A DialFunc is Dial, or a function that wraps its wire.
type DialFunc func(*config.Destination) (wire.Wire, error)

// Open returns a running pipeline. If a variable asked for a spool that cannot be
// opened, it reports that and queues in memory.
func Open(s *config.Settings, dial DialFunc) (*delivery.Pipeline, error) {
	cfg := s.Config
	p, spoolErr := open(cfg, s.Destinations(), dial)
	if spoolErr == nil || s.InMemory == nil {
		return p, spoolErr
	}
	cfg.Store = *s.InMemory
	p, err := open(cfg, s.Destinations(), dial)
	if err == nil { // or else the spool was not the cause
		otel.Handle(fmt.Errorf("holdfast: %s is ignored, and %s are queued in memory: %w", config.SpoolDirVariable, s.Signal.Noun, spoolErr))
	}
	return p, err
}

func open(cfg delivery.Config, destinations []*config.Destination, dial DialFunc) (*delivery.Pipeline, error) {
	var targets []delivery.Target
	for _, d := range destinations {
		w, err := dial(d)
		if err != nil {
			for _, t := range targets {
				err = errors.Join(err, t.Wire.Close())
			}
			return nil, err
		}
		targets = append(targets, delivery.Target{Name: d.Name, Server: d.Server(), Config: d.Backend, Wire: w})
	}
	return delivery.New(cfg, targets)
}

// Dial returns a wire to the destination, which has not connected yet.
func Dial(d *config.Destination) (wire.Wire, error) {
	if d.GRPC {
		return d.GRPCDialer.Dial(d.Host, d.Insecure, d.Config)
	}
	return httpwire.New(httpwire.Config{
		Config: d.Config, URL: d.URL(), JSON: d.JSON, NeedsHeaders: d.NeedsHeaders, Client: d.HTTPClient, Proxy: d.Proxy,
		IdleConnections: d.Backend.Concurrency, HandshakeTimeout: d.Backend.AttemptTimeout,
	}), nil
}
