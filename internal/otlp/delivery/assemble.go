package delivery

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/journal"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/ledger/forecast"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
)

// New returns a pipeline that owns the targets' wires, and starts to send what
// its spool holds. The targets are in order of preference.
//
// It builds the parts from the last that a batch reaches to the first, and gives each
// those that it calls.
func New(cfg Config, targets []Target) (*Pipeline, error) {
	var destinations []*backend.Destination
	var shown []observe.Destination
	for _, t := range targets {
		t.Config.StrictOrder = cfg.Schedule.Order == schedule.StrictOrder
		destinations = append(destinations, backend.New(t.Name, t.Server, t.Config, t.Wire))
		shown = append(shown, observe.Destination{Name: t.Name, Server: t.Server})
	}
	group, lock, status, queued := backend.NewGroup(destinations...), new(monitor), new(reporter), new(queue)
	maxAttempts, attemptsLimited := cfg.Schedule.Policy.MaxAttempts()
	observer := observe.New(observe.Config{
		Signal: cfg.Signal, Source: cfg.Source, Destinations: shown, MaxAttempts: maxAttempts, QueueBytes: cfg.Store.QueueBytes, Forecast: status.forecast,
	})
	spans, reports := observer.Spans, observer.Reports
	journals := journal.NewClient(cfg.journal(reports.Warn))
	cfg.Store.Depositor, cfg.Store.AnyOrder = journals, cfg.Schedule.Order == schedule.AnyOrder
	stored, err := store.Open(cfg.Store, queued, lock.update, reports.Warn)
	if err != nil {
		return nil, errors.Join(err, group.Close())
	}
	life, stopSending := context.WithCancel(context.Background())
	counted, forecaster := new(ledger.Ledger), forecast.New(attemptsLimited, time.Now())
	waiting := schedule.Queue{Horizon: stored.Entries.LoadedUpTo, UnloadedDeferred: stored.Usage.UnloadedDeferred}
	waiting.Readable = func(b *schedule.Batch) bool { return stored.Files.Readable(b.Value.(*batch).entry) }
	if !cfg.NoQueue {
		waiting.Changed = func(b *schedule.Batch) { stored.Entries.SetDeferred(b.Value.(*batch).entry, b.Deferred()) }
	}
	scheduler, noun := schedule.New(cfg.Schedule, waiting), cfg.Signal.Noun

	gaps := &gaps{off: cfg.NoGaps, files: stored.Files, reports: reports}
	accounts := &accounts{ledger: counted, counts: observer.Counts, reports: reports, gaps: gaps}
	*queued = queue{
		signal: cfg.Signal, entries: stored.Entries, rejects: stored.Rejects, scheduler: scheduler, spans: spans, ledger: counted, accounts: accounts, gaps: gaps,
		destinations: group, forecaster: forecaster,
	}
	intake := &intake{
		queue: queued, ledger: counted, accounts: accounts, scheduler: scheduler, destinations: group, stopped: life.Done(), calls: map[*call]struct{}{},
	}
	router := &router{destinations: group, scheduler: scheduler, intake: intake, observer: observer}
	ownRequests := &ownRequests{monitor: lock, destinations: group, router: router, life: life, inFlight: map[*request]struct{}{}}
	sender := &sender{
		monitor: lock, queue: queued, scheduler: scheduler, destinations: group, router: router, gaps: gaps, spans: spans, reports: reports,
		files: stored.Files, signal: cfg.Signal, policy: cfg.Schedule.Policy, flightLimit: cmp.Or(cfg.FlightLimit, NewFlightLimit(math.MaxInt64)), life: life,
		canaries: &canarySender{requests: ownRequests, scheduler: scheduler, signal: cfg.Signal},
		tokens:   tokenFetcher{limiter: cfg.Limiter, monitor: lock},
	}
	gapSender := &gapSender{
		monitor: lock, requests: ownRequests, gaps: gaps, usage: stored.Usage, scheduler: scheduler, destinations: group, router: router,
		signal: cfg.Signal, name: cfg.Source.Name, attemptsLimited: attemptsLimited,
	}
	flusher := &flusher{
		monitor: lock, entries: stored.Entries, scheduler: scheduler, destinations: group, sender: sender, gapSender: gapSender, accounts: accounts,
		patience: cfg.FlushPatience, noQueue: cfg.NoQueue, life: life,
	}
	spooler, admission := &spooler{monitor: lock, entries: stored.Entries, files: stored.Files, scheduler: scheduler, noun: noun}, &admission{usage: stored.Usage}
	*status = reporter{
		monitor: lock, queue: queued, scheduler: scheduler, usage: stored.Usage, rejects: stored.Rejects, destinations: group, admission: admission, ledger: counted, forecaster: forecaster, reports: reports,
		sender: sender, journals: journals, name: cfg.Source.Name, noQueue: cfg.NoQueue, life: life,
	}
	handOvers := &handedOver{monitor: lock, intake: intake, spooler: spooler, queue: queued, reports: reports}
	p := &Pipeline{
		reporter: status, signal: cfg.Signal, name: cfg.Source.Name, life: life, stopSending: stopSending, done: make(chan struct{}),
		monitor: lock, evictor: stored.Evictor, maintainer: stored.Maintainer, files: stored.Files, ledger: counted, intake: intake, queue: queued, accounts: accounts,
		scheduler: scheduler, destinations: group, sender: sender, ownRequests: ownRequests, gapSender: gapSender, flusher: flusher, observer: observer,
		own: handOvers, journaled: &journaled{handedOver: handOvers, spoolAtOnce: cfg.Store.SyncWrites, waiting: map[*call]struct{}{}},
	}
	if !cfg.SpoolOrRefuse {
		p.spoolDir = cfg.Store.SpoolDir
	}
	p.handOvers = p.own
	switch {
	case cfg.NoQueue:
		p.exports = &deliveredOrLost{monitor: lock, intake: intake, queue: queued, destinations: group, timeout: cfg.Destination.AttemptTimeout}
		p.handOvers = p.exports
	case cfg.SpoolOrRefuse:
		admission.files = stored.Files
		p.exports = &spooledOrRefused{
			monitor: lock, intake: intake, spooler: spooler, queue: queued, scheduler: scheduler, admission: admission, answerWait: cfg.AnswerWait,
		}
	default:
		exports := &answeredOrQueued{
			monitor: lock, intake: intake, spooler: spooler, queue: queued, usage: stored.Usage, scheduler: scheduler, sender: sender,
			reserve: &p.Reserve, noun: noun, answerWait: cfg.AnswerWait, gather: gatherClock{remainders: cfg.Signal == encode.Logs},
		}
		if p.exports = exports; cfg.QuickFullBatches {
			exports.quickBelow = cfg.Store.QueueBytes / 4
		}
	}
	lock.advance, sender.completed = p.advance, flusher.completed

	observer.Start(status.backlog)
	lock.update(stored.Maintainer.Start)
	return p, nil
}
