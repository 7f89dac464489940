package view_test

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
)

const ownMark, otherMark = "0123456789ab", "ba9876543210"

func target() telemetry.Target {
	return telemetry.Target{Signal: "logs", Mark: ownMark, URL: "https://a.example:4318/v1/logs", Protocol: "http/protobuf"}
}

func setAside(dir string, items int64) telemetry.SetAside {
	return telemetry.SetAside{Items: items, Dir: dir, Contents: &telemetry.SetAsideContents{ByMark: []telemetry.SetAsideData{
		{Mark: ownMark, Items: items, Reasons: []telemetry.Loss{{Items: items, Rejected: true, Message: "HTTP 400: line too long"}}},
	}}}
}

func skipOnWindows(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("its shells quote differently")
	}
}

func TestCommandQuotesItsDirectory(t *testing.T) {
	skipOnWindows(t)
	for dir, want := range map[string]string{
		"/var/spool": "/var/spool/logs", "-x": "./-x/logs", "my spool; ls": `'my spool; ls/logs'`, "it's": `'it'\''s/logs'`, "a\nb": "DIR",
	} {
		s := exporter(telemetry.StateHealthy, 0)
		s.SetAside, s.Target = setAside(dir, 2), target()
		d, text := show(t, s)
		command := d.Statuses[0].OnDisk[0].Command
		check.Equal(t, "command", command, "holdfast spool send --rejected --mark "+ownMark+" --endpoint https://a.example:4318 "+want)
		contains(t, text, "2 items on disk, not being sent.", "2 x HTTP 400: line too long", command)
	}
}

func TestCommandSaysWhatItNeeds(t *testing.T) {
	skipOnWindows(t)
	const send = "holdfast spool send --rejected --mark " + ownMark
	for _, c := range []struct {
		change         func(*telemetry.Target)
		command, needs string
	}{
		{func(*telemetry.Target) {}, send + " --endpoint https://a.example:4318 /s/logs", ""},
		{func(to *telemetry.Target) { to.Needs = "X" }, send + " --endpoint https://a.example:4318 /s/logs", "First set X."},
		{func(to *telemetry.Target) { to.URL = "" }, send + " --endpoint URL /s/logs", "Put the backend's address in place of URL."},
		{func(to *telemetry.Target) { to.URL = "http://[::1]/in" }, "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT='http://[::1]/in' " + send + " /s/logs", ""},
		{func(to *telemetry.Target) { to.URL, to.Protocol = "http://a:4317", "grpc" }, "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL=grpc " + send + " --endpoint http://a:4317 /s/logs", ""},
		{func(to *telemetry.Target) { to.Mark = otherMark }, send + " --endpoint URL /s/logs", "It is for another endpoint or other headers."},
	} {
		s := exporter(telemetry.StateHealthy, 0)
		s.SetAside, s.Target = setAside("/s", 2), target()
		c.change(&s.Target)
		d, _ := show(t, s)
		got := d.Statuses[0].OnDisk[0]
		check.Equal(t, "command", got.Command, c.command)
		check.Equal(t, "the first sentence of its needs", strings.TrimSpace(strings.SplitAfter(got.Needs, ". ")[0]), c.needs)
	}
}

func TestStrandedDataIsListedWithItsCommand(t *testing.T) {
	skipOnWindows(t)
	s := exporter(telemetry.StateHealthy, 0)
	s.Stranded = &telemetry.Stranded{Dir: "/var/spool", Signal: "logs", ByMark: []telemetry.StrandedData{
		{Mark: otherMark, Items: 50, Expires: time.Now().Add(time.Hour)}, {Mark: "; ls", Items: 1},
	}}
	_, text := show(t, s)
	contains(t, text, "51 items on disk, not being sent.", "has stranded data", "holdfast spool send --mark "+otherMark+" --endpoint URL /var/spool/logs",
		"50 items stranded: no running exporter may send them; the first expires in", "1 item stranded", "--mark MARK")
}

func TestASharedSpoolsDataIsListedOnceByItsOwner(t *testing.T) {
	r := newFixture(t)
	for _, mark := range []string{otherMark, ownMark, ownMark} {
		s := exporter(telemetry.StateHealthy, 0)
		s.SetAside, s.Target = setAside("/s", 2), target()
		s.Target.Mark = mark
		r.Watch(fixed(s))
	}
	d := r.read()
	check.Equal(t, "entries", []int{len(d.Statuses[0].OnDisk), len(d.Statuses[1].OnDisk), len(d.Statuses[2].OnDisk)}, []int{0, 1, 0})
	contains(t, d.Headline, " 2 items on disk")
}

func TestWhatBecomesOfDataSetAside(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		for want, c := range map[string]struct {
			rejected int64
			aside    telemetry.SetAside
			row      string
		}{
			"Nothing is failing. Nothing is lost.":                 {3, telemetry.SetAside{Sent: 3}, "3 items rejected, and sent again"},
			"Nothing is failing. 1 item lost, the last 60 s ago.":  {3, telemetry.SetAside{Sent: 2}, "2 rejected items sent again, and delivered"},
			"Nothing is failing. 3 items lost, the last 60 s ago.": {3, telemetry.SetAside{SentOfOthers: 3}, "3 rejected items sent again"},
			"Nothing is failing. 5 rejected items deleted.":        {0, telemetry.SetAside{Deleted: 5}, "deleted from the spool: to make room"},
		} {
			s := exporter(telemetry.StateHealthy, 0)
			if s.Items.Rejected, s.SetAside = c.rejected, c.aside; c.rejected > 0 {
				s.Losses = rejected("400", time.Now().Add(-time.Minute))
			}
			d, text := show(t, s)
			check.Equal(t, "headline", d.Headline, want)
			contains(t, text, c.row)
		}
	})
}
