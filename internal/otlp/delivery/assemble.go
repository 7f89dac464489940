package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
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
		destinations = append(destinations, backend.New(t.Name, t.Server, t.Config, t.Wire))
		shown = append(shown, observe.Destination{Name: t.Name, Server: t.Server})
	}
	group, lock, status, events := backend.NewGroup(destinations...), new(monitor), new(reporter), new(storeEvents)
	maxAttempts, attemptsLimited := cfg.Schedule.Policy.MaxAttempts()
	observer := observe.New(observe.Config{
		Signal: cfg.Signal, Source: cfg.Source, Destinations: shown, MaxAttempts: maxAttempts, QueueBytes: cfg.Store.QueueBytes, Forecast: status.forecast,
	})
	spans, reports := observer.Spans, observer.Reports
	journals := &journals{cfg: cfg.journal(reports.Warn)}
	cfg.Store.Depositor, cfg.Store.AnyOrder = journals, cfg.Schedule.Order == schedule.AnyOrder
	stored, err := store.Open(cfg.Store, events, lock.update, reports.Warn)
	if err != nil {
		return nil, errors.Join(err, group.Close())
	}
	life, stopSending := context.WithCancel(context.Background())
	counted, forecaster := new(ledger.Ledger), forecast.New(attemptsLimited, time.Now())
	waiting := schedule.Queue{Horizon: stored.Entries.LoadedUpTo, Canaries: cfg.Canaries}
	waiting.Readable = func(b *schedule.Batch) bool { return stored.Files.Readable(b.Value.(*batch).entry) }
	if !cfg.NoQueue {
		waiting.Changed = func(b *schedule.Batch) { stored.Entries.SetDeferred(b.Value.(*batch).entry, b.Deferred()) }
	}
	scheduler, noun := schedule.New(cfg.Schedule, waiting), cfg.Signal.Noun

	gaps := &gaps{off: cfg.NoGaps, files: stored.Files, reports: reports}
	accounts := &accounts{ledger: counted, counts: observer.Counts, reports: reports, gaps: gaps}
	queue := &queue{
		signal: cfg.Signal, entries: stored.Entries, rejects: stored.Rejects, scheduler: scheduler, spans: spans, ledger: counted, accounts: accounts, gaps: gaps,
	}
	*events = storeEvents{
		queue: queue, scheduler: scheduler, destinations: group, spans: spans, ledger: counted, accounts: accounts, gaps: gaps, forecaster: forecaster,
	}
	router := &router{destinations: group, scheduler: scheduler, observer: observer}
	ownRequests := &ownRequests{monitor: lock, destinations: group, router: router, life: life, inFlight: map[*ownRequest]struct{}{}}
	sender := &sender{
		monitor: lock, queue: queue, scheduler: scheduler, destinations: group, router: router, gaps: gaps, spans: spans, reports: reports,
		files: stored.Files, signal: cfg.Signal, policy: cfg.Schedule.Policy, flightLimit: cfg.FlightLimit, life: life,
		canaries: &canarySender{requests: ownRequests, scheduler: scheduler, signal: cfg.Signal, off: !cfg.Canaries},
		tokens:   tokenFetcher{limiter: cfg.Limiter, monitor: lock},
	}
	gapSender := &gapSender{
		monitor: lock, requests: ownRequests, gaps: gaps, usage: stored.Usage, scheduler: scheduler, destinations: group, router: router,
		signal: cfg.Signal, name: cfg.Source.Name, attemptsLimited: attemptsLimited,
	}
	intake := &intake{
		queue: queue, ledger: counted, accounts: accounts, scheduler: scheduler, destinations: group, stopped: life.Done(), calls: map[*call]struct{}{},
	}
	flusher := &flusher{
		monitor: lock, entries: stored.Entries, scheduler: scheduler, destinations: group, sender: sender, gapSender: gapSender, accounts: accounts,
		patience: cfg.FlushPatience, noQueue: cfg.NoQueue, life: life,
	}
	spooler, admission := &spooler{monitor: lock, entries: stored.Entries, files: stored.Files, scheduler: scheduler, noun: noun}, &admission{usage: stored.Usage}
	*status = reporter{
		monitor: lock, queue: queue, scheduler: scheduler, usage: stored.Usage, rejects: stored.Rejects, destinations: group, admission: admission, ledger: counted, forecaster: forecaster, reports: reports,
		sender: sender, journals: journals, name: cfg.Source.Name, noQueue: cfg.NoQueue, life: life,
	}
	handOvers := &handedOver{monitor: lock, intake: intake, spooler: spooler, queue: queue, reports: reports}
	p := &Pipeline{
		reporter: status, signal: cfg.Signal, name: cfg.Source.Name, life: life,
		monitor: lock, evictor: stored.Evictor, maintainer: stored.Maintainer, entries: stored.Entries, ledger: counted, intake: intake, accounts: accounts, files: stored.Files, scheduler: scheduler,
		sender: sender, gapSender: gapSender, flusher: flusher, observer: observer, done: make(chan struct{}),
		own: handOvers, journaled: &journaled{handedOver: handOvers, spoolAtOnce: cfg.Store.SyncWrites, waiting: map[*call]struct{}{}},
		stopper: &stopper{
			monitor: lock, intake: intake, queue: queue, maintainer: stored.Maintainer, files: stored.Files, scheduler: scheduler,
			sender: sender, ownRequests: ownRequests, destinations: group, spans: spans, stopSending: stopSending,
			ledger: counted, reports: reports, noun: noun,
		},
	}
	if !cfg.SpoolOrRefuse {
		p.stopper.spoolDir = cfg.Store.SpoolDir
	}
	p.handOvers = p.own
	switch {
	case cfg.NoQueue:
		p.exports = &deliveredOrLost{monitor: lock, intake: intake, queue: queue, destinations: group, timeout: cfg.Destination.AttemptTimeout}
		p.handOvers = p.exports
	case cfg.SpoolOrRefuse:
		admission.files = stored.Files
		p.exports = &spooledOrRefused{
			monitor: lock, intake: intake, spooler: spooler, queue: queue, scheduler: scheduler, admission: admission, answerWait: cfg.AnswerWait,
		}
	default:
		exports := &answeredOrQueued{
			monitor: lock, intake: intake, spooler: spooler, queue: queue, usage: stored.Usage, scheduler: scheduler, sender: sender,
			reserve: &p.Reserve, noun: noun, answerWait: cfg.AnswerWait, gather: gatherClock{remainders: cfg.Signal == encode.Logs},
		}
		if p.exports = exports; cfg.QuickFullBatches {
			exports.quickBelow = cfg.Store.QueueBytes / 4
		}
	}
	lock.advance, sender.completed, ownRequests.completed = p.advance, p.completed, intake.wakeIfFailing

	observer.Start(status.backlog)
	lock.update(stored.Maintainer.Start)
	return p, nil
}
