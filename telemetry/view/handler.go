package view

import (
	"embed"
	"encoding/json"
	"net/http"
	"path"
	"strings"
)

//go:embed assets
var assets embed.FS

// contentTypes are spelled out because the system's table, which package mime
// consults, is wrong about scripts on some Windows machines.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// contentPolicy allows the page's own files, and the icons that it draws for when
// the process cannot serve one. Trusted types make the browser refuse any string
// that a script hands it as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Handler serves the live page. With ?format=json it serves the same data as
// JSON, and with ?format=text the timeline of [Recorder.WriteTimeline].
//
// It ignores the request's path, so it can be mounted under any prefix, with or
// without a trailing slash or [http.StripPrefix].
//
// The handler has no authentication, and shows names, addresses and error
// messages. Serve it on a private port, as you would net/http/pprof.
func (r *Recorder) Handler() http.Handler { return http.HandlerFunc(r.serve) }

func (r *Recorder) serve(w http.ResponseWriter, req *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	if req.Method != http.MethodGet && req.Method != http.MethodHead {
		h.Set("Allow", "GET, HEAD")
		http.Error(w, "this page can only be read", http.StatusMethodNotAllowed)
		return
	}
	query := make(map[string]string)
	for key, values := range req.URL.Query() {
		query[normalize(key)] = normalize(values[0])
	}

	// A failed write means that the client has left, so there is nobody to tell.
	switch format := query["format"]; {
	case query["asset"] != "":
		serveAsset(w, query["asset"])
	case format == "" || format == "html":
		serveAsset(w, "index.html")
	case format == "json":
		h.Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(r.snapshot(query["after"], query["history"] != "no"))
	case format == "text":
		h.Set("Content-Type", "text/plain; charset=utf-8")
		_ = r.WriteTimeline(w)
	default:
		http.Error(w, "format must be html, json or text", http.StatusBadRequest)
	}
}

func normalize(s string) string { return strings.ToLower(strings.Trim(s, " \t/")) }

func serveAsset(w http.ResponseWriter, name string) {
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.Error(w, "no such asset", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content)
}
