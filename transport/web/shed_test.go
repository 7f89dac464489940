package web_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/web"
)

func TestShedRefusesWhenNoPlaceComesFree(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		shed := web.Shed(resilience.NewBulkhead(1))
		go ask(t.Context(), shed(takes(1500*ms)), "/")
		synctest.Wait()
		check.Equal(t, "after a second", ask(t.Context(), shed(obey), "/"), answer{503, "1", "bulkhead"})
		check.Equal(t, "after a short wait", ask(t.Context(), shed(obey), "/"), ok)
	})
}

func TestShedNeverStartsARequestWhoseClientHasGone(t *testing.T) {
	for _, body := range []string{"", "order"} {
		overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
			bulkhead := resilience.NewBulkhead(1)
			var started atomic.Int64
			base := serve(web.Shed(bulkhead)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				started.Add(1)
				_, _ = io.Copy(w, r.Body)
			})).ServeHTTP)
			check.NoError(t, bulkhead.Acquire(t.Context()))
			time.AfterFunc(500*ms, bulkhead.Release)
			_, _, err := fetch(base, leavingAfter(t, 100*ms, http.MethodPost, strings.NewReader(body)))
			check.ErrorIs(t, err, context.Canceled)

			_, echo, err := fetch(base, newRequest(t, http.MethodPost, target, strings.NewReader(body)))
			check.NoError(t, err)
			check.Equal(t, "the body of one that waited", echo, body)
			check.Equal(t, "started", started.Load(), 1)
		})
	}
}

func TestABodyThatShedReadsEarlyIsUnchanged(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inflated := strings.Repeat("x", 1<<20)
		for want, tc := range map[string]struct {
			body io.Reader
			err  error
		}{
			inflated: {strings.NewReader(inflated), nil},
			"ord":    {iotest.TimeoutReader(strings.NewReader("ord")), iotest.ErrTimeout},
		} {
			bulkhead := resilience.NewBulkhead(1)
			check.NoError(t, bulkhead.Acquire(t.Context()))
			time.AfterFunc(ms, bulkhead.Release)
			r := httptest.NewRequest(http.MethodPost, "/", tc.body)
			r.ContentLength = 5
			var got []byte
			var err error
			web.Shed(bulkhead)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got, err = io.ReadAll(r.Body) })).ServeHTTP(httptest.NewRecorder(), r)
			check.ErrorIs(t, err, tc.err)
			check.Equal(t, "same body", string(got) == want, true)
		}
	})
}

func TestStreamsDoNotFillTheBulkhead(t *testing.T) {
	for name, begin := range map[string]func(http.ResponseWriter) io.Writer{
		"flushed": func(w http.ResponseWriter) io.Writer {
			w.(http.Flusher).Flush()
			return w
		},
		"hijacked": func(w http.ResponseWriter) io.Writer {
			conn, _, _ := http.NewResponseController(w).Hijack()
			t.Cleanup(func() { conn.Close() })
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n")
			return conn
		},
	} {
		bulkhead, finish := resilience.NewBulkhead(1), make(chan struct{})
		server := start(t, web.Shed(bulkhead)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			stream := begin(w)
			<-finish
			fmt.Fprint(stream, "tick")
		})))
		var bodies []io.Reader
		for range 3 {
			resp, err := server.Client().Get(server.URL)
			check.NoError(t, err)
			defer resp.Body.Close()
			bodies = append(bodies, resp.Body)
		}
		close(finish)
		text, err := io.ReadAll(io.MultiReader(bodies...))
		check.NoError(t, err)
		check.Equal(t, name, string(text), "tickticktick")
		check.Equal(t, "running", bulkhead.Status().Load.Running, 0)
	}
}

func TestOneSlowClientCannotFillTheBulkhead(t *testing.T) {
	large := strings.Repeat("x", 8<<20)
	for name, tc := range map[string]struct {
		handle http.HandlerFunc
		body   func() io.Reader
	}{
		"a stalled upload": {store, func() io.Reader { return io.MultiReader(strings.NewReader("x"), slowly{http.NoBody, time.Minute}) }},
		"a dripping one":   {store, func() io.Reader { return iotest.OneByteReader(slowly{io.LimitReader(zeros{}, 100), 100 * ms}) }},
		"an unread Write":  {handle: func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(large)) }},
		"an unread string": {handle: func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, large) }},
		"an unread copy":   {handle: func(w http.ResponseWriter, _ *http.Request) { _, _ = io.CopyN(w, zeros{}, 8<<20) }},
	} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
				bulkhead := resilience.NewBulkhead(1)
				var body io.Reader
				if tc.body != nil {
					body = tc.body()
				}
				base := serve(web.Shed(bulkhead)(tc.handle).ServeHTTP)
				go func() {
					resp, err := base.RoundTrip(newRequest(t, http.MethodPost, target, body))
					if err != nil {
						t.Error(err)
						return
					}
					defer resp.Body.Close()
					time.Sleep(time.Minute)
					if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode != http.StatusOK {
						t.Errorf("the slow client got %d and %v", resp.StatusCode, err)
					}
				}()
				time.Sleep(450 * ms)
				check.Equal(t, "running at first", bulkhead.Status().Load.Running, 1)
				check.Equal(t, "another client", ask(t.Context(), web.Shed(bulkhead)(obey), "/"), ok)
				time.Sleep(time.Hour)
				check.Equal(t, "running at last", bulkhead.Status().Load.Running, 0)
			})
		})
	}
}

func TestAHandlerCountsAgainAfterASlowUpload(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		bulkhead := resilience.NewBulkhead(1)
		shed := web.Shed(bulkhead)
		go shed(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			store(w, r)
			time.Sleep(2 * time.Second)
		})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", slowly{http.NoBody, time.Second}))
		time.Sleep(600 * ms)
		go ask(t.Context(), shed(takes(time.Second)), "/")
		time.Sleep(600 * ms)
		check.Equal(t, "running", bulkhead.Status().Load.Running, 2)
		check.Equal(t, "status of a request that waits until only one runs", ask(t.Context(), shed(obey), "/").Status, 503)
		time.Sleep(time.Second)
		check.Equal(t, "running at last", bulkhead.Status().Load.Running, 0)
	})
}

func TestASlowHandlerKeepsItsPlaceBetweenReadsAndWrites(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) http.RoundTripper) {
		bulkhead := resilience.NewBulkhead(1)
		base := serve(web.Shed(bulkhead)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(struct{ io.Writer }{w}, iotest.OneByteReader(slowly{r.Body, time.Second}))
			fmt.Fprint(w, bulkhead.Status().Load.Running)
		})).ServeHTTP)
		_, text, err := fetch(base, newRequest(t, http.MethodPost, target, strings.NewReader("running: ")))
		check.NoError(t, err)
		check.Equal(t, "answer", text, "running: 1")
	})
}

func TestShedGetsItsPlaceBackFromAPanic(t *testing.T) {
	bulkhead := resilience.NewBulkhead(1)
	defer func() {
		check.Equal(t, "panic and running", []any{recover(), bulkhead.Status().Load.Running}, []any{"boom", 0})
	}()
	ask(t.Context(), web.Shed(bulkhead)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("boom") })), "/")
}

func TestTheGuardsWorkInAnyOrder(t *testing.T) {
	for _, order := range []string{"LSC", "LCS", "SLC", "SCL", "CLS", "CSL", "CCSL"} {
		t.Run(order, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				limiter, bulkhead := resilience.NewLimiter(1.0/3600, 2), resilience.NewBulkhead(1)
				breaker := failedOnce(t, resilience.WithSlowCalls(500*ms))
				guards := map[byte]func(http.Handler) http.Handler{'L': web.RateLimit(limiter), 'S': web.Shed(bulkhead), 'C': web.Circuit(breaker)}
				var h http.Handler = obey
				for _, guard := range slices.Backward([]byte(order)) {
					h = guards[guard](http.TimeoutHandler(h, time.Hour, "")) // which hides the writer
				}

				check.NoError(t, bulkhead.Acquire(t.Context()))
				check.Equal(t, "shed", ask(t.Context(), h, "/"), answer{503, "1", "bulkhead"})
				check.Equal(t, "failures after that", breaker.Status().Failures, neither)

				time.AfterFunc(900*ms, bulkhead.Release)
				check.Equal(t, "after a wait", ask(t.Context(), h, "/"), ok)
				check.Equal(t, "failures after that", breaker.Status().Failures, success)

				_ = breaker.Do(t.Context(), func(context.Context) error { return io.EOF })
				limiter.Allow()
				check.Equal(t, "limited", ask(t.Context(), h, "/").RefusedBy, "limiter")
				check.Equal(t, "failures after that", breaker.Status().Failures, neither)
				check.Equal(t, "running", bulkhead.Status().Load.Running, 0)
			})
		})
	}
}

func TestOneBreakersRefusalIsNoFailureToAnother(t *testing.T) {
	outer, inner := failedOnce(t), resilience.NewBreaker(1, time.Hour)
	ask(t.Context(), web.Circuit(inner)(obey), "/?500")
	check.Equal(t, "refused by", ask(t.Context(), web.Circuit(outer)(web.Circuit(inner)(obey)), "/").RefusedBy, "breaker")
	check.Equal(t, "failures", outer.Status().Failures, neither)
}
