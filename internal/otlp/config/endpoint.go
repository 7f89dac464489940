package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/record"
)

type endpoint struct {
	scheme, host, path string
	// plain is what the scheme suggests; decidesTLS is whether it insists.
	plain, decidesTLS bool
	// bare says that it is a host and port, and not a URL.
	bare bool
}

var errEndpoint = errors.New("want a URL such as https://collector:4318, or host:port with an IPv6 address in brackets")

// parseEndpoint reads a URL, whose scheme may be left out as in //host, a host
// and port, or a gRPC target. Its errors leave out the text, which may hold a
// password.
func (s *Settings) parseEndpoint(setting, text string) (endpoint, error) {
	scheme, rest, hasScheme := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	isWeb := hasScheme && (scheme == "http" || scheme == "https")
	if s.GRPC && !isWeb {
		if strings.HasPrefix(scheme, "unix:") || strings.HasPrefix(scheme, "unix-abstract:") {
			return endpoint{host: text, plain: true}, nil
		}
		// Any other name may be that of a resolver.
		if hasScheme && scheme != "grpc" || strings.HasPrefix(scheme, "dns:") {
			return endpoint{scheme: scheme, host: text, plain: strings.HasPrefix(scheme, "unix")}, nil
		}
	}
	if !hasScheme {
		scheme, rest = "", strings.TrimPrefix(text, "//")
	}
	u, err := url.Parse("//" + rest)
	if err != nil || u.Host == "" || strings.Count(u.Host, ":") > 1 && u.Host[0] != '[' {
		return endpoint{}, errEndpoint
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return endpoint{}, errors.New("the port is out of range")
	}
	if u.User != nil || u.RawQuery != "" {
		s.Warn(setting, errors.New("the URL's user info and query are not sent; use headers"))
	}
	return endpoint{scheme: scheme, host: u.Host, path: u.EscapedPath(), plain: scheme == "http", decidesTLS: isWeb, bare: rest == text}, nil
}

// setPath takes the endpoint's path, as a base for all signals or as it is.
func (s *Settings) setPath(e endpoint, isBase bool) {
	standard := "/v1/" + s.Signal.Name
	switch {
	case isBase || e.bare && strings.Trim(e.path, "/") == "":
		s.Path = strings.TrimRight(e.path, "/") + standard
	case e.path == standard+"/": // which no collector serves
		s.Path = standard
	default:
		s.Path = cmp.Or(e.path, "/")
	}
}

// SetEndpoint is the WithEndpoint option. It also takes a URL, since the
// meaning is plain.
func (s *Settings) SetEndpoint(text string) {
	if e, ok := s.explicitEndpoint("WithEndpoint", text); ok {
		if e.decidesTLS {
			s.Insecure = e.plain
		}
		if strings.Trim(e.path, "/") != "" {
			s.setPath(e, s.Forwarding)
		}
	}
}

// SetEndpointURL is the WithEndpointURL option.
func (s *Settings) SetEndpointURL(text string) {
	if e, ok := s.explicitEndpoint("WithEndpointURL", text); ok {
		// Over HTTP, as in the official exporters, any scheme but https is plain.
		// A gRPC resolver's name must not cost the connection its TLS.
		if e.decidesTLS || e.plain || e.scheme == "grpc" || e.scheme != "" && !s.GRPC {
			s.Insecure = e.scheme != "https"
		}
		s.setPath(e, s.Forwarding)
	}
}

// explicitEndpoint sets the host. Empty text, as from a variable of the
// program's own that is unset, changes nothing.
func (s *Settings) explicitEndpoint(option, text string) (endpoint, bool) {
	text = strings.TrimSpace(text)
	if text == "" {
		return endpoint{}, false
	}
	e, err := s.parseEndpoint(option, text)
	if err != nil {
		s.Fail(option, err)
		return endpoint{}, false
	}
	s.Host, s.hasPath = e.host, strings.Trim(e.path, "/") != ""
	return e, true
}

// SetURLPath is the WithURLPath option.
func (s *Settings) SetURLPath(path string) {
	path = strings.TrimSpace(path)
	escaped := (&url.URL{Path: "/" + strings.TrimPrefix(path, "/")}).EscapedPath()
	if path == "" || path == "." {
		s.setPath(endpoint{}, true)
	} else {
		s.setPath(endpoint{path: escaped}, s.Forwarding)
	}
}

// URL returns where HTTP requests go.
func (s *Settings) URL() *url.URL {
	u := &url.URL{Scheme: "https", Host: s.Host, RawPath: s.Path}
	if s.Insecure {
		u.Scheme = "http"
	}
	u.Path, _ = url.PathUnescape(s.Path) // it was escaped by package url
	return u
}

// Server returns the collector's address as attributes.
func (s *Settings) Server() []attribute.KeyValue {
	if s.GRPC {
		return record.GRPCServer(s.Host)
	}
	u, port := s.URL(), "443"
	if s.Insecure {
		port = "80"
	}
	return record.Server(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
}
