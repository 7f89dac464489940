// Package browser_test drives the live page in headless Chromium.
package browser_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry/view"
)

const (
	// waitLimit only ends a test that would otherwise hang.
	waitLimit = time.Minute
	prefix    = "/debug/holdfast"
)

func findBrowser(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const message = "no chromium on PATH: install it to test the page"
	if os.Getenv("CI") != "" {
		t.Fatal(message)
	}
	t.Skip(message)
	return ""
}

// A tab shows a recorder's page. Anything that the page writes to the console,
// such as an exception or a breach of its security policy, fails the test.
type tab struct {
	t      *testing.T
	ctx    context.Context
	server *httptest.Server
}

func open(t *testing.T, rec *view.Recorder) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findBrowser(t)), chromedp.WindowSize(1400, 1100), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("enable-precise-memory-info", true), chromedp.Flag("js-flags", "--expose-gc"))

	mux := http.NewServeMux()
	mux.Handle(prefix, rec.Handler())
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var console sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		console.Wait()
	})
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for message, err := range messages {
			if err == nil && !strings.Contains(message.Text, "net::ERR_") { // as when a test stops the server
				t.Errorf("console: %v", message)
			}
		}
	})

	p := &tab{t, ctx, server}
	p.do(chromedp.Navigate(server.URL + prefix))
	return p
}

func run[T any](p *tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, waitLimit)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	_, err := run(p, chromedp.Steps(steps...))
	check.NoError(p.t, err)
}

func eval[T any](p *tab, format string, args ...any) T {
	p.t.Helper()
	value, err := run(p, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	check.NoError(p.t, err)
	return value
}

// until waits for a JavaScript condition, or the promise of one, to hold.
func (p *tab) until(format string, args ...any) {
	p.t.Helper()
	condition := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(waitLimit); !eval[bool](p, "Promise.resolve(%s).then(Boolean)", condition); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s\nThe page says:\n%s", condition, eval[string](p, "document.body.innerText"))
		}
	}
}

// shows waits for a visible element that matches the selector and has all the parts.
func (p *tab) shows(selector string, parts ...string) {
	p.t.Helper()
	condition := "e.checkVisibility()"
	for _, part := range parts {
		condition += fmt.Sprintf(" && e.textContent.includes(%q)", part)
	}
	p.until("[...document.querySelectorAll(%q)].some((e) => %s)", selector, condition)
}

// all returns a property, such as "dataset.outcome", of each matching element.
func (p *tab) all(selector, property string) []string {
	p.t.Helper()
	return eval[[]string](p, "[...document.querySelectorAll(%q)].map((e) => e.%s)", selector, property)
}

func (p *tab) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

func (p *tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// choose picks an option of a select element, whose menu is out of a test's reach.
func (p *tab) choose(selector, value string) {
	p.t.Helper()
	eval[bool](p, `Object.assign(document.querySelector(%q), {value: %q}).dispatchEvent(new Event("input"))`, selector, value)
}
