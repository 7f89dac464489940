package httpwire

import (
	"context"
	"errors"
	"maps"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	// dialTimeout is needed because net/http lets a dial outlive its request.
	dialTimeout = 30 * time.Second
	// otherAddressTimeout is short, since another address may well be one that
	// never answers, such as IPv6 without a route.
	otherAddressTimeout = 2 * time.Second
	// maxAddresses bounds what is remembered of a name whose addresses keep changing.
	maxAddresses = 64
)

var errAddressFailed = errors.New("this address has failed")

// A dialer prefers the addresses of a name that have not failed. Left alone, Go
// picks the first one that accepts connections, however overloaded it is. The
// zero value is ready.
type dialer struct {
	mu sync.Mutex
	// tried holds the addresses that were dialed, and failed those of them that
	// had been when a request last failed.
	tried, failed map[string]bool
}

// markFailed notes that a request has failed.
func (d *dialer) markFailed() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failed = maps.Clone(d.tried)
}

func (d *dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	d.mu.Lock()
	avoid := d.failed
	d.mu.Unlock()
	if len(avoid) > 0 {
		if conn, err := d.dialAvoiding(ctx, network, address, avoid, otherAddressTimeout); err == nil {
			return conn, nil
		}
		d.mu.Lock()
		d.tried, d.failed = nil, nil // every address has been tried
		d.mu.Unlock()
	}
	return d.dialAvoiding(ctx, network, address, nil, dialTimeout)
}

func (d *dialer) dialAvoiding(ctx context.Context, network, address string, avoid map[string]bool, timeout time.Duration) (net.Conn, error) {
	// net.Dialer goes on to the name's next address if Control refuses one.
	control := func(_, resolved string, _ syscall.RawConn) error {
		if avoid[resolved] {
			return errAddressFailed
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.tried == nil || len(d.tried) >= maxAddresses {
			d.tried = map[string]bool{}
		}
		d.tried[resolved] = true
		return nil
	}
	return (&net.Dialer{Timeout: timeout, Control: control}).DialContext(ctx, network, address)
}
