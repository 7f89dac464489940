//go:build linux

package main

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"sync"
)

// A trial puts both exporters through the faults, against one backend.
type trial struct {
	name           string
	program, nginx string
	dir            string

	backend  backend
	queryURL string
	server   *process
	proxy    *proxy
}

func (t *trial) run(ctx context.Context, faultNames []string) ([]result, error) {
	defer t.kill()
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	if t.backend.crash != nil {
		if err := t.backend.crash(ctx, t); err != nil {
			return nil, err
		}
	}
	services, err := t.send(ctx, faultNames)
	if err != nil {
		return nil, err
	}
	return t.count(ctx, services)
}

// start runs the backend and its proxy. Call kill afterwards, even if it fails.
func (t *trial) start(ctx context.Context) error {
	if err := t.prepare(); err != nil {
		return err
	}
	if err := t.server.start(ctx); err != nil {
		return err
	}
	return t.proxy.start(ctx)
}

func (t *trial) kill() {
	if t.proxy != nil { // or else nothing has been started
		t.proxy.kill()
		t.server.kill()
	}
}

func (t *trial) otlpURL() string { return "http://" + t.proxy.addr + t.backend.otlpPath }

func (t *trial) prepare() (err error) {
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return err
	}
	var addrs addresses
	if addrs.otlp, err = freeAddress(); err != nil {
		return err
	}
	addrs.query = addrs.otlp
	if t.backend.separateQuery {
		if addrs.query, err = freeAddress(); err != nil {
			return err
		}
	}
	args, env, err := t.backend.configure(t.dir, addrs)
	if err != nil {
		return err
	}
	t.queryURL = "http://" + addrs.query
	t.server = &process{
		program: t.program,
		args:    args,
		env:     env,
		logFile: filepath.Join(t.dir, "backend.log"),
		ready: func(ctx context.Context) error {
			_, err := get(ctx, t.queryURL+t.backend.readyPath)
			return err
		},
	}
	t.proxy, err = newProxy(t.nginx, t.dir, addrs.otlp)
	return err
}

// send runs a service for each exporter while the faults are played, and
// returns when the services have shut down.
func (t *trial) send(ctx context.Context, faultNames []string) ([]*service, error) {
	ctx, abort := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer abort()

	var services []*service
	played := make(chan struct{})
	for _, exporter := range []string{official, holdfast} {
		p, err := t.backend.connect(ctx, exporter, t.otlpURL())
		if err != nil {
			return nil, err
		}
		s := newService(exporter, p)
		services = append(services, s)
		running.Go(func() { s.run(ctx, played) })
	}

	if err := sleep(ctx, warmUp); err != nil {
		return nil, err
	}
	for _, name := range faultNames {
		f := faults[name]
		log.Printf("%s: %s for %v", t.name, f.what, f.lasts)
		if err := f.play(ctx, t); err != nil {
			return nil, err
		}
	}
	close(played)
	running.Wait()
	return services, nil
}

// count compares what each service sent with what the backend has.
func (t *trial) count(ctx context.Context, services []*service) ([]result, error) {
	// Backends show new data to queries only after a delay. A restart empties
	// their buffers, so there is no guessing how long to wait.
	if err := t.server.stop(ctx); err != nil {
		return nil, err
	}
	if err := t.server.start(ctx); err != nil {
		return nil, err
	}
	var results []result
	for _, s := range services {
		stored, err := t.backend.stored(ctx, t.queryURL, s.name)
		if err != nil {
			return nil, err
		}
		r := result{backend: t.name, exporter: s.name, counts: compare(&s.pipeline.sent, stored)}
		if s.pipeline.stats != nil {
			r.stats = new(s.pipeline.stats())
		}
		results = append(results, r)
	}
	return results, nil
}
