package web_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/memnet"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/web"
)

// watchingBodies puts h behind both of the guards that wrap a request's body.
func watchingBodies(h http.Handler) http.Handler {
	return web.Shed(resilience.NewBulkhead(1))(web.Circuit(new(resilience.Breaker))(h))
}

func TestAnEarlyAnswerDoesNotWaitForTheUpload(t *testing.T) {
	for name, headers := range map[string]string{
		"the client awaits permission": "Content-Length: 5\r\nExpect: 100-continue",
		"the body is large":            "Content-Length: 1000000",
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				ln := memnet.Listen()
				server := &http.Server{Handler: watchingBodies(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					w.WriteHeader(http.StatusForbidden)
					send(w, "no uploads")
				}))}
				go func() { _ = server.Serve(ln) }()
				defer time.Sleep(time.Minute) // the server lingers before it closes such a connection
				defer server.Close()
				conn, err := ln.Dial(t.Context(), "")
				check.NoError(t, err)
				defer conn.Close()
				check.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
				fmt.Fprintf(conn, "PUT / HTTP/1.1\r\nHost: api.test\r\n%s\r\n\r\n", headers)
				resp, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the connection is closed
				check.NoError(t, err)
				check.Equal(t, "status", resp.StatusCode, http.StatusForbidden)
			})
		})
	}
}

func TestOuterMiddlewareSeesWhatTheHandlerStored(t *testing.T) {
	for _, size := range []int{1, 1 << 20} {
		mux := http.NewServeMux()
		mux.HandleFunc("POST /orders", func(_ http.ResponseWriter, r *http.Request) {
			check.NoError(t, r.ParseMultipartForm(2<<20))
			r.Body = io.NopCloser(strings.NewReader("replaced"))
		})
		form := "--b\r\nContent-Disposition: form-data; name=item\r\n\r\n" + strings.Repeat("x", size) + "\r\n--b--\r\n"
		r := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(form))
		r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
		watchingBodies(mux).ServeHTTP(httptest.NewRecorder(), r)
		body, _ := io.ReadAll(r.Body)
		check.Equal(t, "route, files, item and body", []any{r.Pattern, r.MultipartForm != nil, len(r.PostForm.Get("item")), string(body)},
			[]any{"POST /orders", true, size, "replaced"})
	}
}

func TestARaisedLimitOnFormsStillHolds(t *testing.T) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("item="+strings.Repeat("x", 10<<20)))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	parse := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { check.NoError(t, r.ParseForm()) })
	http.MaxBytesHandler(watchingBodies(parse), 11<<20).ServeHTTP(httptest.NewRecorder(), r)
}
