package browser_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"

	"github.com/chromedp/chromedp"

	"github.com/holdfast/holdfast/internal/check"
)

var screenshots = flag.String("screenshots", "", "a `directory` for pictures of the page")

type screen struct {
	name          string
	width, height int64
}

var desktop, phone = screen{"desktop", 1280, 720}, screen{"phone", 390, 720}

func (p *tab) resize(s screen) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(s.width, s.height))
	p.until("innerWidth === %d && (render(), true)", s.width)
}

// photograph checks that the page fits the width of each screen, and saves pictures if
// the flag asks for them.
func (p *tab) photograph(name string) {
	p.t.Helper()
	for _, s := range []screen{phone, desktop} {
		p.resize(s)
		check.Equal(p.t, "it scrolls sideways on a "+s.name, eval[bool](p, "document.documentElement.scrollWidth > document.documentElement.clientWidth"), false)
		if *screenshots != "" {
			picture, err := run(p, chromedp.CaptureScreenshot())
			check.NoError(p.t, err)
			check.NoError(p.t, os.WriteFile(filepath.Join(*screenshots, strings.ReplaceAll(name, " ", "-")+"."+s.name+".png"), picture, 0o600))
		}
	}
}

// showsAtOnce waits until, on each screen and without scrolling, one card or one line
// of what is failing has all the parts in sight.
func (p *tab) showsAtOnce(parts ...string) {
	p.t.Helper()
	for _, s := range []screen{phone, desktop} {
		p.resize(s)
		p.until(`(scrollTo(0, 0), [...document.querySelectorAll(".card, #faults .loss")].some((box) => {
			const inSight = [...box.querySelectorAll("h2, p")].filter((e) => e.checkVisibility() && e.getBoundingClientRect().bottom <= innerHeight);
			return %q.split("|").every((part) => inSight.some((e) => e.textContent.includes(part)));
		}))`, strings.Join(parts, "|"))
	}
}
