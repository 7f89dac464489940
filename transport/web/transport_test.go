package web_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/web"
)

func TestWhenRequestsAreSent(t *testing.T) {
	once, curve := []time.Duration{0}, []time.Duration{0, 10 * ms, 30 * ms, 70 * ms}
	for name, tc := range map[string]struct {
		replies []reply
		opts    []web.Option
		timeout time.Duration
		sentAt  []time.Duration
		status  int
		outcome string
	}{
		"success":          {replies: []reply{{status: 200}}, sentAt: once, status: 200, outcome: "ok"},
		"404":              {replies: []reply{{status: 404, retryAfter: "1"}}, sentAt: once, status: 404, outcome: "ok"},
		"500":              {replies: []reply{{status: 500, retryAfter: "1"}}, sentAt: once, status: 500, outcome: "permanent"},
		"recovery":         {replies: []reply{{status: 429}, {status: 502}, {status: 504}, {status: 200}}, sentAt: curve, status: 200, outcome: "recovered"},
		"attempts run out": {replies: []reply{{err: io.EOF}, {status: 503}}, sentAt: curve, status: 503, outcome: "exhausted"},
		"other statuses": {
			replies: []reply{{status: 409}, {status: 503}}, opts: []web.Option{web.WithStatuses(409)},
			sentAt: curve[:2], status: 503, outcome: "permanent",
		},
		"no statuses": {
			replies: []reply{{err: io.EOF}, {status: 503}}, opts: []web.Option{web.WithStatuses()},
			sentAt: curve[:2], status: 503, outcome: "permanent",
		},
		"hint in seconds": {
			replies: []reply{{status: 429, retryAfter: "7"}, {status: 200}},
			sentAt:  []time.Duration{0, 7 * time.Second}, status: 200, outcome: "recovered",
		},
		"hint as a date": {
			replies: []reply{{status: 503, retryAfter: "Sat, 01 Jan 2000 00:00:09 GMT"}, {status: 200}},
			sentAt:  []time.Duration{0, 9 * time.Second}, status: 200, outcome: "recovered",
		},
		"unusable hints": {
			replies: []reply{{status: 503, retryAfter: "0"}, {status: 503, retryAfter: "-5"}, {status: 503, retryAfter: "soon"}},
			sentAt:  curve, status: 503, outcome: "exhausted",
		},
		"hint past the ceiling": {replies: []reply{{status: 429, retryAfter: "61"}}, sentAt: once, status: 429, outcome: "exhausted"},
		"hint of 30 digits":     {replies: []reply{{status: 429, retryAfter: strings.Repeat("9", 30)}}, sentAt: once, status: 429, outcome: "exhausted"},
		"hint under a raised ceiling": {
			replies: []reply{{status: 429, retryAfter: "120"}, {status: 200}}, opts: []web.Option{web.WithHintCeiling(time.Hour)},
			sentAt: []time.Duration{0, 2 * time.Minute}, status: 200, outcome: "recovered",
		},
		"hint past the deadline":  {replies: []reply{{status: 429, retryAfter: "2"}}, timeout: time.Second, sentAt: once, status: 429, outcome: "canceled"},
		"curve past the deadline": {replies: []reply{{status: 503}}, timeout: 25 * ms, sentAt: curve[:2], status: 503, outcome: "canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				base, rec, req := newFake(tc.replies...), spantest.New(), newRequest(t, http.MethodGet, target, nil)
				if tc.timeout > 0 {
					ctx, cancel := context.WithTimeout(t.Context(), tc.timeout)
					defer cancel()
					req = req.WithContext(ctx)
				}
				status, text, err := fetch(web.NewTransport(base, policy, append(tc.opts, web.WithTracerProvider(rec.TracerProvider))...), req)
				check.NoError(t, err)
				check.Equal(t, "sent at", base.sentAt, tc.sentAt)
				check.Equal(t, "returned at", time.Since(base.start), tc.sentAt[len(tc.sentAt)-1])
				check.Equal(t, "status", status, tc.status)
				check.Equal(t, "body", text, fmt.Sprint("reply ", len(tc.sentAt)))
				check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{tc.outcome})
				base.checkBodiesClosed(t)
				for _, b := range base.bodies {
					check.Equal(t, "bytes left, which would cost the connection", b.Len(), 0)
				}
			})
		})
	}
}

func TestNoResponseAtTheLastAttempt(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		base := newFake(reply{status: 503}, reply{err: os.ErrDeadlineExceeded})
		client := http.Client{Transport: web.NewTransport(base, policy)}
		_, err := client.Get(target) //nolint:bodyclose // there is none
		check.ErrorIs(t, err, resilience.ErrExhausted, os.ErrDeadlineExceeded)
		check.Equal(t, "is a timeout", os.IsTimeout(err), true)
		base.checkBodiesClosed(t)
	})
}

func TestCanceledDuringAWait(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(15*ms, cancel)
		base := newFake(reply{status: 503})
		_, _, err := fetch(web.NewTransport(base, policy), newRequest(t, http.MethodGet, target, nil).WithContext(ctx))
		check.ErrorIs(t, err, context.Canceled)
		check.ErrorHas(t, err, "503")
		check.Equal(t, "returned at", time.Since(base.start), 15*ms)
		base.checkBodiesClosed(t)
	})
}

func TestCanceledAsAFailureArrives(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	base := newFake(reply{status: 503})
	_, _, err := fetch(web.NewTransport(testkit.RoundTripper(func(req *http.Request) (*http.Response, error) {
		cancel()
		return base.RoundTrip(req)
	}), policy), newRequest(t, http.MethodGet, target, nil).WithContext(ctx))
	check.ErrorIs(t, err, context.Canceled)
	base.checkBodiesClosed(t)
}

func TestWhichRequestsAreRepeated(t *testing.T) {
	header := func(name string, values ...string) func(*http.Request) {
		return func(req *http.Request) { req.Header[name] = values }
	}
	noRewind := func(req *http.Request) { req.GetBody = nil }
	optIn := web.WithReplayIf(func(req *http.Request) bool { return req.Method == http.MethodPost })
	for _, tc := range []struct {
		name, method string
		change       func(*http.Request)
		opts         []web.Option
		sent         int
	}{
		{"plain", "GET", nil, nil, 4},
		{"plain", "HEAD", nil, nil, 4},
		{"plain", "PUT", nil, nil, 4},
		{"plain", "DELETE", nil, nil, 4},
		{"plain", "QUERY", nil, nil, 4},
		{"plain", "POST", nil, nil, 1},
		{"plain", "PATCH", nil, nil, 1},
		{"plain", "LOCK", nil, nil, 1},
		{"key", "POST", header("Idempotency-Key", "k"), nil, 4},
		{"older key", "PATCH", header("X-Idempotency-Key", "k"), nil, 4},
		{"unsent key", "POST", header("Idempotency-Key"), nil, 4},
		{"empty key", "POST", header("Idempotency-Key", ""), nil, 1},
		{"opted in", "POST", nil, []web.Option{optIn}, 4},
		{"not opted in", "PATCH", nil, []web.Option{optIn}, 1},
		{"no GetBody", "PUT", noRewind, nil, 1},
		{"opted in with no GetBody", "POST", noRewind, []web.Option{optIn}, 1},
		{"NoBody", "PUT", func(req *http.Request) { req.Body, req.GetBody = http.NoBody, nil }, nil, 4},
	} {
		t.Run(tc.method+" "+tc.name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				for _, failure := range []reply{{status: 503}, {err: io.EOF}} {
					base, req := newFake(failure), newRequest(t, tc.method, target, strings.NewReader("order"))
					if tc.change != nil {
						tc.change(req)
					}
					status, _, err := fetch(web.NewTransport(base, policy, tc.opts...), req)
					check.ErrorIs(t, err, failure.err)
					check.Equal(t, "status", status, failure.status)
					check.Equal(t, "sent", len(base.sentAt), tc.sent)
				}
			})
		})
	}
}

func TestRewindFails(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		errGone := errors.New("the file is gone")
		base, req := newFake(reply{status: 503}), newRequest(t, http.MethodPut, target, strings.NewReader("order"))
		req.GetBody = func() (io.ReadCloser, error) { return nil, errGone }
		_, _, err := fetch(web.NewTransport(base, policy), req)
		check.ErrorIs(t, err, errGone)
		check.Equal(t, "returned at", time.Since(base.start), 10*ms)
		base.checkBodiesClosed(t)
	})
}

func TestTransportWithABreaker(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		base := newFake(reply{status: 500}, reply{status: 404}, reply{status: 500}, reply{err: io.EOF}, reply{status: 503}, reply{status: 200})
		transport := web.NewTransport(base, policy, web.WithBreaker(resilience.NewBreaker(3, time.Second)))
		get := func(want int) {
			t.Helper()
			status, _, err := fetch(transport, newRequest(t, http.MethodGet, target, nil))
			check.NoError(t, err)
			check.Equal(t, "status", status, want)
		}
		for _, want := range []int{500, 404, 500, 503} { // the response that trips it is returned
			get(want)
		}

		upload := &body{Reader: strings.NewReader("order")}
		_, _, err := fetch(transport, newRequest(t, http.MethodPut, target, upload))
		check.ErrorIs(t, err, resilience.ErrOpen)
		check.Equal(t, "sent", len(base.sentAt), 5)
		check.Equal(t, "closes of the unsent body", upload.closes, 1)

		time.Sleep(time.Second)
		get(200)
	})
}

func TestTransportSpans(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		rec, base := spantest.New(), newFake(reply{status: 429, retryAfter: "1"}, reply{err: io.EOF}, reply{status: 200})
		var parents []trace.SpanID
		transport := web.NewTransport(testkit.RoundTripper(func(req *http.Request) (*http.Response, error) {
			parents = append(parents, trace.SpanContextFromContext(req.Context()).SpanID())
			return base.RoundTrip(req)
		}), policy, web.WithTracerProvider(rec.TracerProvider), web.WithMeterProvider(rec.MeterProvider))
		_, _, err := fetch(transport, newRequest(t, http.MethodGet, "https://[::1]/", nil))
		check.NoError(t, err)

		attempts, calls := rec.Attempts(), rec.Calls()
		check.Equal(t, "name", calls[0].Name(), "HTTP GET")
		check.Equal(t, "component", calls.Strings(telemetry.ComponentKey), []string{"http"})
		check.Equal(t, "address", calls.Strings(semconv.ServerAddressKey), []string{"::1"})
		check.Equal(t, "port", calls.Strings(semconv.ServerPortKey), []string{"443"})
		check.Equal(t, "statuses", attempts.Strings(semconv.HTTPResponseStatusCodeKey), []string{"429", "", "200"})
		check.Equal(t, "resends", attempts.Strings(semconv.HTTPRequestResendCountKey), []string{"", "1", "2"})
		check.Equal(t, "errors", attempts.Strings(semconv.ErrorTypeKey), []string{"429", "eof", ""})
		check.Equal(t, "wait sources", attempts.Strings(telemetry.WaitSourceKey), []string{"server", "curve", ""})
		check.Equal(t, "span in the base's context", parents[2], attempts[2].SpanContext().SpanID())
		check.Equal(t, "attempts counted", rec.Metric(t, "holdfast.retry.attempts"), 3)

		_, _, err = fetch(transport, newRequest(t, "MADE-UP", target, nil))
		check.NoError(t, err)
		check.Equal(t, "name for an unknown method", rec.Calls()[1].Name(), "HTTP")
	})
}

func TestTransportWithoutSuccessSpans(t *testing.T) {
	rec := spantest.New()
	transport := web.NewTransport(newFake(reply{status: 200}, reply{status: 500}), policy,
		web.WithoutSuccessSpans(), web.WithName("orders"), web.WithTracerProvider(rec.TracerProvider))
	for range 2 {
		_, _, err := fetch(transport, newRequest(t, http.MethodGet, target, nil))
		check.NoError(t, err)
	}
	check.Equal(t, "names", rec.Calls().Strings(telemetry.NameKey), []string{"orders"})
	check.Equal(t, "statuses", rec.Attempts().Strings(semconv.HTTPResponseStatusCodeKey), []string{"500"})
}

func TestSecretsStayOutOfSpansAndErrors(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		const url = "https://user:secret@api.test/secret?token=secret"
		rec := spantest.New()
		base := newFake(reply{status: 503}, reply{err: errors.New(`Get "https://user:secret@api.test/?token=secret": EOF`)})
		req := newRequest(t, http.MethodGet, url, nil)
		req.Header.Set("Authorization", "secret")
		_, _, err := fetch(web.NewTransport(base, policy, web.WithTracerProvider(rec.TracerProvider)), req)
		check.Equal(t, "error", fmt.Sprint(err), `retries exhausted at attempt 4: Get "https://api.test/": EOF`)
		check.Equal(t, "spans", len(rec.Ended()), 5)
		for _, span := range rec.Ended() {
			text := span.Name() + span.Status().Description
			for _, attr := range span.Attributes() {
				text += attr.Value.String()
			}
			if strings.Contains(text, "secret") {
				t.Errorf("a span has %q", text)
			}
		}
	})
}

func TestCloseIdleConnectionsReachesTheBase(t *testing.T) {
	base := newFake()
	(&http.Client{Transport: web.NewTransport(base, policy)}).CloseIdleConnections()
	check.Equal(t, "closed", base.idleClosed, true)
}
