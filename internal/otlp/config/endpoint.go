package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/setting"
)

// An Endpoint is where a destination's requests go.
type Endpoint struct {
	// GRPC is the protocol that was chosen. It is known when the options apply.
	GRPC bool
	// Host is a host and port or, for gRPC, any target.
	Host     string
	Path     string // escaped
	Insecure bool

	// signalPath is the signal's standard path, and pathIsBase says that it is added
	// to the path of an option.
	signalPath string
	pathIsBase bool
	// hasPath says that the endpoint was given with a path, which implies HTTP for a
	// fallback.
	hasPath bool
}

func defaultEndpoint(signal *encode.Signal, grpc, pathIsBase bool) Endpoint {
	path := "/v1/" + signal.Name
	e := Endpoint{GRPC: grpc, Host: "localhost:4318", Path: path, signalPath: path, pathIsBase: pathIsBase}
	if grpc {
		e.Host = "localhost:4317"
	}
	return e
}

// An address is an endpoint as the user wrote it.
type address struct {
	scheme, host, path string
	// plain is what the scheme suggests; decidesTLS is whether it insists.
	plain, decidesTLS bool
	// bare says that it is a host and port, and not a URL.
	bare bool
}

func (a address) hasPath() bool { return strings.Trim(a.path, "/") != "" }

var errEndpoint = errors.New("want a URL such as https://collector:4318, or host:port with an IPv6 address in brackets")

// parseAddress reads a URL, whose scheme may be left out as in //host, a host
// and port, or a gRPC target. Its errors leave out the text, which may hold a
// password.
func parseAddress(name, text string, grpc bool, p *Problems) (address, error) {
	scheme, rest, hasScheme := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	isWeb := hasScheme && (scheme == "http" || scheme == "https")
	if grpc && !isWeb {
		if strings.HasPrefix(scheme, "unix:") || strings.HasPrefix(scheme, "unix-abstract:") {
			return address{host: text, plain: true}, nil
		}
		// Any other name may be that of a resolver.
		if hasScheme && scheme != "grpc" || strings.HasPrefix(scheme, "dns:") {
			return address{scheme: scheme, host: text, plain: strings.HasPrefix(scheme, "unix")}, nil
		}
	}
	if !hasScheme {
		scheme, rest = "", strings.TrimPrefix(text, "//")
	}
	// No fragment is ever sent, and this one may be a comment that an env file has left.
	beforeFragment, _, _ := strings.Cut(rest, "#")
	u, err := url.Parse("//" + strings.TrimSpace(beforeFragment))
	if err != nil || u.Host == "" || strings.Count(u.Host, ":") > 1 && u.Host[0] != '[' {
		return address{}, errEndpoint
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return address{}, errors.New("the port is out of range")
	}
	if u.User != nil || u.RawQuery != "" {
		p.warn(setting.Invalid(name, errors.New("the URL's user info and query are not sent; use headers")))
	}
	return address{scheme: scheme, host: u.Host, path: u.EscapedPath(), plain: scheme == "http", decidesTLS: isWeb, bare: rest == text}, nil
}

// setPath takes the address's path, as a base for all signals or as it is.
func (e *Endpoint) setPath(a address, isBase bool) {
	switch {
	case isBase || a.bare && !a.hasPath():
		e.Path = strings.TrimRight(a.path, "/") + e.signalPath
	case a.path == e.signalPath+"/": // which no collector serves
		e.Path = e.signalPath
	default:
		e.Path = cmp.Or(a.path, "/")
	}
}

// SetEndpoint is the WithEndpoint option. It also takes a URL, since the
// meaning is plain.
func (e *Endpoint) SetEndpoint(text string, p *Problems) {
	if a, ok := e.setHost("WithEndpoint", text, p); ok {
		if a.decidesTLS {
			e.Insecure = a.plain
		}
		if a.hasPath() {
			e.setPath(a, e.pathIsBase)
		}
	}
}

// SetEndpointURL is the WithEndpointURL option.
func (e *Endpoint) SetEndpointURL(text string, p *Problems) {
	if a, ok := e.setHost("WithEndpointURL", text, p); ok {
		// Over HTTP, as in the official exporters, any scheme but https is plain.
		// A gRPC resolver's name must not cost the connection its TLS.
		if a.decidesTLS || a.plain || a.scheme == "grpc" || a.scheme != "" && !e.GRPC {
			e.Insecure = a.scheme != "https"
		}
		e.setPath(a, e.pathIsBase)
	}
}

// setHost takes the host of an option. Empty text, as from a variable of the
// program's own that is unset, changes nothing.
func (e *Endpoint) setHost(option, text string, p *Problems) (address, bool) {
	text = setting.Clean(text)
	if text == "" {
		return address{}, false
	}
	a, err := parseAddress(option, text, e.GRPC, p)
	if err != nil {
		p.Fail(option, err)
		return address{}, false
	}
	e.Host, e.hasPath = a.host, a.hasPath()
	return a, true
}

// SetURLPath is the WithURLPath option.
func (e *Endpoint) SetURLPath(path string) {
	path = setting.Clean(path)
	escaped := (&url.URL{Path: "/" + strings.TrimPrefix(path, "/")}).EscapedPath()
	if path == "" || path == "." {
		e.setPath(address{}, true)
	} else {
		e.setPath(address{path: escaped}, e.pathIsBase)
	}
}

// URL returns where HTTP requests go.
func (e *Endpoint) URL() *url.URL {
	u := &url.URL{Scheme: "https", Host: e.Host, RawPath: e.Path}
	if e.Insecure {
		u.Scheme = "http"
	}
	u.Path, _ = url.PathUnescape(e.Path) // it was escaped by package url
	return u
}

// Server returns the backend's address as attributes.
func (e *Endpoint) Server() []attribute.KeyValue {
	if e.GRPC {
		return record.GRPCServer(e.Host)
	}
	u, port := e.URL(), "443"
	if e.Insecure {
		port = "80"
	}
	return record.Server(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
}
