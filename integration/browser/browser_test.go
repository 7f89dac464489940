// Package browser_test drives the live page in headless Chromium.
package browser_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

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
	t   *testing.T
	ctx context.Context

	server  *httptest.Server
	handler atomic.Pointer[http.Handler]
}

// open serves the recorder's page, and shows it.
func open(t *testing.T, rec *view.Recorder) *tab {
	p := newTab(t)
	p.serve(rec.Handler())
	mux := http.NewServeMux()
	mux.HandleFunc(prefix, func(w http.ResponseWriter, r *http.Request) { (*p.handler.Load()).ServeHTTP(w, r) })
	p.server = httptest.NewServer(mux)
	t.Cleanup(p.server.Close)
	p.do(chromedp.Navigate(p.server.URL + prefix))
	return p
}

// serve changes what answers at the page's address.
func (p *tab) serve(h http.Handler) { p.handler.Store(&h) }

func newTab(t *testing.T) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findBrowser(t)), chromedp.WindowSize(1400, 1100), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("enable-precise-memory-info", true), chromedp.Flag("js-flags", "--expose-gc"))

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

	p := &tab{t: t, ctx: ctx}
	_, err := chromedp.Run(ctx, chromedp.Steps()) // the browser lives as long as its first action's context
	check.NoError(t, err)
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

// showsWhole waits for an element with that text to lie within the window's width,
// and within every enclosing element that would cut it.
func (p *tab) showsWhole(selector, text string) {
	p.t.Helper()
	p.until(`[...document.querySelectorAll(%q)].some((e) => {
		if (!e.textContent.includes(%q)) return false;
		e.scrollIntoView({block: "center", inline: "nearest"});
		const box = e.getBoundingClientRect();
		for (let outer = e; outer; outer = outer.parentElement) {
			const room = outer.getBoundingClientRect(), cuts = getComputedStyle(outer).overflow !== "visible";
			if (cuts && (outer.scrollLeft || box.right > room.right + 1 || box.bottom > room.bottom + 1)) return false;
		}
		return box.width > 0 && e.scrollWidth <= e.clientWidth + 1 && box.right <= innerWidth;
	})`, selector, text)
}

func (p *tab) hasTitle(title string) {
	p.t.Helper()
	p.until("document.title === %q", title)
}

func (p *tab) text(selector string) string {
	p.t.Helper()
	return strings.Join(p.all(selector, "textContent"), "\n")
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

// press sends each key's text with its keydown, as a keyboard does. chromedp.KeyEvent sends
// it apart, where the page cannot prevent it.
func (p *tab) press(keys string) {
	p.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		if len(events) == 3 {
			events[0].Text, events = events[1].Text, slices.Delete(slices.Clone(events), 1, 2)
		}
		for _, event := range events {
			p.do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
				_, err := cdp.Call(ctx, target, input.DispatchKeyEvent, *event)
				return err
			}))
		}
	}
}

// tabTo presses Tab until an element that matches the selector has the focus.
func (p *tab) tabTo(selector string) {
	p.t.Helper()
	for range 100 {
		if eval[bool](p, "document.activeElement.matches(%q)", selector) {
			return
		}
		p.press(kb.Tab)
	}
	p.t.Fatalf("Tab never reaches %s", selector)
}

// choose picks an option of a select element, whose menu is out of a test's reach.
func (p *tab) choose(selector, value string) {
	p.t.Helper()
	eval[bool](p, `Object.assign(document.querySelector(%q), {value: %q}).dispatchEvent(new Event("input"))`, selector, value)
}
