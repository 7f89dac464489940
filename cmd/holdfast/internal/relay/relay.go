// Package relay is the command "holdfast relay".
//
//	servers → handler (origin, token, rate) → receive → tenants → three pipelines each
package relay

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/resilience"
)

// receiveGrace is how much of --drain the requests in progress get to end.
const receiveGrace = 2 * time.Second

// Run relays until ctx ends. While it runs it has OpenTelemetry's error handler and
// the runtime's limit on memory, which belong to the whole process.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	s, err := parseFlags(args, stdout)
	if err != nil {
		return err
	}
	plan, log := planMemory(s.memoryMiB), slog.New(slog.NewTextHandler(stderr, nil))
	h, tlsConfig, err := newHandler(s, plan)
	if err != nil {
		return err
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(min(plan.runtime, debug.SetMemoryLimit(-1)))) // GOMEMLIMIT may be lower
	defer otel.SetErrorHandler(otel.GetErrorHandler())
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn(flagNames.Describe(err)) }))

	if h.monitor, err = newMonitor(log); err != nil {
		return err
	}
	defer h.monitor.close()
	lock, quota := newDiskLock(), newQuota(s.spoolBytes)
	root, err := filepath.Abs(s.spool) // for the commands on the page
	if err != nil {
		return err
	}
	backend := newBackend(s, plan, h.via, quota, h.monitor)
	dirs := &directories{root: root, quota: quota, openTenant: backend.open, showTenant: backend.showClosed, log: log}
	if h.tenants, err = openTenants(s, lock, dirs, log); err != nil {
		return err
	}
	scanner := &scanner{tenants: h.tenants, lock: lock, dirs: dirs, quota: quota, roster: backend.roster, dropOldest: s.dropOldest, log: log}
	_, _ = scanner.measure(ctx) // so that the limit holds from the first request; the next scan reports any error

	failed := make(chan error, 3)
	receivers, page := newServers(h.monitor, failed, plan.connections), newServers(h.monitor, failed, pageConnections)
	ctx, stop := context.WithCancel(ctx)
	var scanning sync.WaitGroup
	scanning.Go(func() { scanner.run(ctx) })

	err = errors.Join(
		receivers.serveOTLP("listen", s.listen, h, tlsConfig),
		receivers.serveOTLP("grpc", s.grpc, h, tlsConfig),
		page.servePage(s.page, h.monitor.handler(func() error { return notReady(ctx, h.tenants) })),
	)
	started := err == nil
	if started {
		log.Info("started", "spool", s.spool)
		select {
		case <-ctx.Done():
		case err = <-failed:
		}
	}

	patience := s.drain
	if !started {
		patience = 0
	}
	deadline := time.Now().Add(patience)
	log.Info("stopping", "drain", patience)
	stop()
	scanning.Wait()
	receivers.stop(min(receiveGrace, patience))
	left, drainErr := (&drain{tenants: h.tenants, lock: lock, dirs: dirs, atOnce: s.maxTenants}).run(deadline)
	page.stop(0)
	if left != (remains{}) {
		log.Warn("data remains in the spool, for the next start or `holdfast spool send`", "spool", s.spool, "items", left.items, "untried_tenants", left.untried)
	}
	log.Info("stopped", "refused", h.monitor.refusals.Total())
	return errors.Join(err, drainErr)
}

func newHandler(s *settings, plan memoryPlan) (h *handler, tlsConfig *tls.Config, err error) {
	h = &handler{
		via: "1.1 relay-" + rand.Text(), limiter: resilience.NewLimiter(float64(s.rate), s.rate),
		receiver: receive.New(plan.maxRequest, snappy), requests: &requests{max: plan.requests}, signals: s.signals(),
	}
	var errs [4]error
	h.origins, errs[0] = parseOrigins(s.origins)
	h.passHeaders, errs[1] = parsePassHeaders(s.passHeaders)
	h.token, errs[2] = loadToken(s.tokenFile)
	tlsConfig, errs[3] = loadTLS(s.certFile, s.keyFile)
	return h, tlsConfig, errors.Join(errs[:]...)
}

func notReady(ctx context.Context, tenants *tenants) error {
	if ctx.Err() != nil {
		return errors.New("the relay is stopping")
	}
	return tenants.refusing()
}
