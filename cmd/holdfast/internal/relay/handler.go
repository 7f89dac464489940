package relay

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/resilience"
)

// A protocol is OTLP/HTTP or OTLP/gRPC.
type protocol interface {
	Parse(*http.Request) (receive.Request, error)
	Reply(http.ResponseWriter, *http.Request, *encode.Signal, receive.Response)
}

// A handler takes both protocols, so that a sender on the other's port still works.
type handler struct {
	origins     origins
	token       token
	passHeaders passHeaders
	// signals are those that have a backend.
	signals []*encode.Signal
	// via marks the relay's own requests.
	via      string
	limiter  *resilience.Limiter
	requests *requests

	receiver *receive.Receiver
	tenants  *tenants
	monitor  *monitor
}

func (h *handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var proto protocol = receive.HTTP{}
	if isGRPC(req) {
		proto = grpcProtocol{h.receiver.Encodings()}
	}
	responded, err := h.origins.admit(w, req)
	if responded {
		return
	}
	var signal *encode.Signal
	var response receive.Response
	if err == nil {
		signal, response, err = h.receive(w, req, proto)
	}
	if err != nil {
		response = receive.Refused(err)
	}
	h.monitor.count(signal, response, req.RemoteAddr)
	proto.Reply(w, req, signal, response)
}

func (h *handler) receive(w http.ResponseWriter, req *http.Request, proto protocol) (*encode.Signal, receive.Response, error) {
	if err := h.admit(req); err != nil {
		return nil, receive.Response{}, err
	}
	end, err := h.requests.begin(connOf(req), time.Now())
	if err != nil {
		return nil, receive.Response{}, err
	}
	defer end()
	request, err := proto.Parse(req)
	if err == nil && !slices.Contains(h.signals, request.Signal) {
		err = receive.Refuse(http.StatusNotFound, "not_found", "the relay has no endpoint for "+request.Signal.Name)
	}
	var id tenantID
	if err == nil {
		id, err = h.passHeaders.tenantOf(req.Header)
	}
	if err != nil {
		return request.Signal, receive.Response{}, err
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
	// The token comes first, so that senders without it do not use up the rate limit.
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
