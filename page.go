package holdfast

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/setting"
)

const (
	pageVariable = "HOLDFAST_PAGE"
	// pageTimeout keeps a client that has stalled or left from holding a connection.
	pageTimeout = time.Minute
)

// A page is the server that HOLDFAST_PAGE asks for.
type page struct {
	server *http.Server
	done   chan struct{}
}

// servePage returns nil if the variable is unset or cannot be served.
func servePage(handler http.Handler) *page {
	address := setting.ListenAddress(setting.Getenv(pageVariable))
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		ignore(pageVariable, err)
		return nil
	}
	p := &page{&http.Server{Handler: handler, ReadTimeout: pageTimeout, WriteTimeout: pageTimeout}, make(chan struct{})}
	go func() {
		defer close(p.done)
		if err := p.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			report(fmt.Errorf("the page of %s has stopped: %w", pageVariable, err))
		}
	}()
	return p
}

func (p *page) close() error {
	if p == nil {
		return nil
	}
	err := p.server.Close()
	<-p.done
	return err
}
