package relay

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/internal/record"
)

// origins are those of the web pages that may send, spelled as browsers do.
type origins map[string]bool

func parseOrigins(texts []string) (origins, error) {
	allowed := origins{}
	for _, text := range texts {
		u, err := url.Parse(strings.ToLower(text))
		if err != nil || u.Scheme == "" || u.Host == "" || strings.Contains(text, "*") || strings.Trim(u.Path, "/") != "" || u.User != nil || u.RawQuery != "" {
			return nil, cli.Usagef("--allow-origin %q: want a scheme and a host, such as https://shop.example, with no path and no *", record.Clean(text))
		}
		defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
		allowed[u.Scheme+"://"+strings.TrimSuffix(u.Host, defaultPort)] = true
	}
	return allowed, nil
}

// admit refuses a page that is not named, and responds to the preflight of one that is.
// Browsers alone send an origin, and a page cannot leave it out.
func (o origins) admit(w http.ResponseWriter, req *http.Request) (responded bool, err error) {
	origin := req.Header.Get("Origin")
	if origin == "" {
		return false, nil
	}
	header := w.Header()
	header.Set("Vary", "Origin")
	if !o[strings.ToLower(origin)] {
		return false, receive.Refuse(http.StatusForbidden, "origin", fmt.Sprintf("the origin %.100q is not named by --allow-origin", origin))
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Allow-Credentials", "true") // navigator.sendBeacon always asks for this
	header.Set("Access-Control-Expose-Headers", "Retry-After")
	if req.Method != http.MethodOptions {
		return false, nil
	}
	header.Set("Access-Control-Allow-Methods", http.MethodPost)
	header.Set("Access-Control-Allow-Headers", req.Header.Get("Access-Control-Request-Headers"))
	header.Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
	return true, nil
}
