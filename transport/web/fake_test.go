package web_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
)

// policy waits 10, 20 and 40 ms.
var policy = resilience.Tries(4).Base(10 * ms)

// target is for requests that go to a fake, and never to the network.
const target = "http://api.test/orders"

type reply struct {
	status     int
	retryAfter string
	err        error
}

// fake is a RoundTripper that gives its replies in turn, and repeats the last.
// The body of the nth is "reply n".
type fake struct {
	replies    []reply
	start      time.Time
	sentAt     []time.Duration
	bodies     []*body
	idleClosed bool
}

func newFake(replies ...reply) *fake { return &fake{replies: replies, start: time.Now()} }

func (f *fake) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		req.Body.Close()
	}
	r := f.replies[min(len(f.sentAt), len(f.replies)-1)]
	f.sentAt = append(f.sentAt, time.Since(f.start))
	if r.err != nil {
		return nil, r.err
	}
	b := &body{Reader: strings.NewReader("reply " + strconv.Itoa(len(f.sentAt)))}
	f.bodies = append(f.bodies, b)
	return &http.Response{StatusCode: r.status, Header: http.Header{"Retry-After": {r.retryAfter}}, Body: b}, nil
}

func (f *fake) CloseIdleConnections() { f.idleClosed = true }

func (f *fake) checkBodiesClosed(t *testing.T) {
	t.Helper()
	for i, b := range f.bodies {
		check.Equal(t, "closes of body "+strconv.Itoa(i+1), b.closes, 1)
	}
}

type body struct {
	*strings.Reader
	closes int
}

func (b *body) Read(p []byte) (int, error) {
	if b.closes > 0 {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.Reader.Read(p)
}

func (b *body) Close() error {
	b.closes++
	return nil
}

func newRequest(t *testing.T, method, url string, body io.Reader) *http.Request {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, body)
	check.NoError(t, err)
	return req
}

// fetch returns the status and the body of the response to req.
func fetch(transport http.RoundTripper, req *http.Request) (int, string, error) {
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}
