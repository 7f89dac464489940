package relay

import (
	"context"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/resilience"
)

// A protocol is one of OTLP's wires.
type protocol interface {
	Parse(*http.Request) (receive.Request, error)
	Reply(http.ResponseWriter, *http.Request, *encode.Signal, receive.Answer)
}

// A handler takes both wires, so that a sender on the other's port still works.
type handler struct {
	origins     origins
	token       token
	passHeaders passHeaders
	// via marks the relay's own requests.
	via      string
	limiter  *resilience.Limiter
	requests *requests

	receiver *receive.Receiver
	tenants  *tenants
	monitor  *monitor
}

func (h *handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var wire protocol = receive.HTTP{}
	if isGRPC(req) {
		wire = grpcProtocol{}
	}
	answered, err := h.origins.admit(w, req)
	if answered {
		return
	}
	var signal *encode.Signal
	var answer receive.Answer
	if err == nil {
		signal, answer, err = h.receive(w, req, wire)
	}
	if err != nil {
		answer = receive.Refused(err)
	}
	h.monitor.answered(signal, answer, req.RemoteAddr)
	wire.Reply(w, req, signal, answer)
}

func (h *handler) receive(w http.ResponseWriter, req *http.Request, wire protocol) (*encode.Signal, receive.Answer, error) {
	if err := h.admit(req); err != nil {
		return nil, receive.Answer{}, err
	}
	end, err := h.requests.begin(connOf(req), time.Now())
	if err != nil {
		return nil, receive.Answer{}, err
	}
	defer end()
	request, err := wire.Parse(req)
	var id tenantID
	if err == nil {
		id, err = h.passHeaders.tenantOf(req.Header)
	}
	if err != nil {
		return request.Signal, receive.Answer{}, err
	}
	export := func(ctx context.Context, signal *encode.Signal, payload encode.Payload) error {
		return h.tenants.export(ctx, id, signal, payload)
	}
	return request.Signal, h.receiver.Receive(req.Context(), w, request, export), nil
}

func (h *handler) admit(req *http.Request) error {
	// A relay that was given its senders' variables sends to itself. The status is
	// one that keeps the data in the spool.
	if req.Header.Get("Via") == h.via {
		return receive.Refuse(http.StatusBadGateway, "loop", "the relay's endpoint is its own address")
	}
	// The token comes first, so that strangers spend nothing of the rate.
	if err := h.token.check(req.Header); err != nil {
		return err
	}
	if !h.limiter.Allow() {
		return &receive.Refusal{
			Status: http.StatusTooManyRequests, Problem: "rate", Message: "there are more requests than the relay's --rate allows",
			RetryAfter: max(h.limiter.RetryAfter(), 100*time.Millisecond),
		}
	}
	return nil
}
