package receive

import (
	"errors"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/record"
)

// A Response is what a sender is told, over HTTP or gRPC. The zero value is a plain
// success.
type Response struct {
	// Status is the HTTP status of a refusal, or zero for a success.
	Status int
	// Problem is a word from a small set for what went wrong, and is empty if
	// nothing did that an operator should count.
	Problem string
	// Message is the cause of a refusal, or the warning of a success.
	Message string
	// Rejected counts the items of a success that were not taken.
	Rejected int64
	// Returned counts the items of a refusal that are left to the sender, and so are in no
	// exporter's counts. It is zero if the request was not read.
	Returned int64
	// RetryAfter is set if the sender should try again.
	RetryAfter time.Duration
}

// A Refusal is a response as an error.
type Refusal Response

func (r *Refusal) Error() string { return r.Message }

// Refuse returns a refusal that trying again will not change.
func Refuse(status int, problem, message string) error {
	return &Refusal{Status: status, Problem: problem, Message: message}
}

// Malformed refuses a request that is not OTLP.
func Malformed(message string) error { return Refuse(http.StatusBadRequest, "malformed", message) }

// TooLarge asks the sender for smaller requests.
func TooLarge(message string) error {
	return Refuse(http.StatusRequestEntityTooLarge, "too_large", message)
}

// Unavailable asks the sender to keep its data and try again soon.
func Unavailable(problem, message string) error {
	return &Refusal{Status: http.StatusServiceUnavailable, Problem: problem, Message: message, RetryAfter: time.Second}
}

var errBusy = Unavailable("busy", "other requests hold all the memory")

// Refused returns the response for err. Unless that is a refusal, the sender is
// asked to try again, since nothing says that its data is at fault.
func Refused(err error) Response {
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		return Refused(Unavailable("unavailable", err.Error()))
	}
	response := Response(*refusal)
	response.Message = record.Clean(response.Message)
	return response
}

// spoolRefusal asks for a longer wait than usual, since a spool does not recover at once.
func spoolRefusal(problem string, err error) Response {
	return Response{Status: http.StatusServiceUnavailable, Problem: problem, Message: record.Message(err), RetryAfter: 5 * time.Second}
}

// responseTo tells the sender whether to forget its items, to send them again, or to
// send fewer.
func responseTo(items int64, err error) Response {
	switch loss, isLoss := errors.AsType[*ledger.LossError](err); {
	case err == nil:
		return Response{}
	case errors.Is(err, delivery.ErrSpoolFull):
		return spoolRefusal("spool_full", err)
	case errors.Is(err, delivery.ErrSpoolUnwritable):
		return spoolRefusal("spool_unwritable", err)
	case isLoss && loss.Items < items:
		return Response{Rejected: loss.Items, Message: record.Message(err)}
	case errors.Is(err, ledger.ErrTooLarge):
		err = TooLarge(err.Error())
	case errors.Is(err, ledger.ErrRejected), errors.Is(err, ledger.ErrEncoding):
		err = Refuse(http.StatusBadRequest, "rejected", err.Error())
	case errors.Is(err, delivery.ErrNotSpooled) && !isLoss:
		return Response{Message: record.Message(err)}
	case errors.Is(err, delivery.ErrQueued) && !isLoss:
		return Response{}
	}
	return Refused(err)
}
