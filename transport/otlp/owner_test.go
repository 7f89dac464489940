package otlp_test

import (
	"context"
	"encoding/base64"
	"net/http"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const oldKey, newKey = "0123456789abcdef", "fedcba9876543210"

// withHeaders takes names and values in turn.
func withHeaders(pairs ...string) otlp.Option {
	headers := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		headers[pairs[i]] = pairs[i+1]
	}
	return otlp.WithHeaders(headers)
}

func basicAuth(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func ownsDirectory(s *config.Settings) { s.Owner.WholeDirectory = true }

// leave has an exporter put batches of 2 items in its spool, and shuts it down.
func (r *rig) leave(batches int, opts ...otlp.Option) {
	r.Helper()
	r.collector.Always(otlptest.Throttle(10 * time.Minute))
	r.start(opts...)
	r.queue(batches, 2)
	r.sleep(0)
	check.NoError(r, r.Shutdown(context.Background()))
	r.collector.Always(otlptest.Accept())
}

func TestWhatAnOwnerAllows(t *testing.T) {
	type options = []otlp.Option
	service := func(name string) otlp.Option { return func(s *config.Settings) { s.Owner.Service = name } }
	shop, elsewhere := otlp.WithSpoolOwner("shop"), otlp.WithEndpoint("other.invalid:4318")
	before, after := withHeaders("Authorization", "Bearer "+oldKey), withHeaders("Authorization", "Bearer "+newKey)
	changes := func(header string) [2]options {
		return [2]options{{shop, withHeaders(header, oldKey)}, {shop, withHeaders(header, newKey)}}
	}
	for name, tc := range map[string]struct {
		runs   [2]options
		adopts bool
	}{
		"a new key":                      {changes("Authorization"), true},
		"in any usual header":            {changes("DD-API-KEY"), true},
		"or Honeycomb's":                 {changes("X-Honeycomb-Team"), true},
		"or a project's token":           {changes("X-Project-Token"), true},
		"a new backend and kind of key":  {[2]options{{shop, before}, {shop, elsewhere, withHeaders("api-key", newKey)}}, true},
		"a key at last":                  {[2]options{{shop}, {shop, after}}, true},
		"the name as people type it":     {[2]options{{shop, before}, {otlp.WithSpoolOwner(" Shop "), after}}, true},
		"the same key needs no owner":    {[2]options{{shop, before}, {before}}, true},
		"no new tenant":                  {changes("X-Scope-OrgID"), false},
		"even if it looks like a key":    {changes("X-Tenant-Key"), false},
		"no new dataset":                 {changes("X-Honeycomb-Dataset"), false},
		"nor one left out":               {[2]options{{shop, withHeaders("X-Scope-OrgID", "a")}, {shop}}, false},
		"no other owner":                 {[2]options{{shop, before}, {otlp.WithSpoolOwner("bank"), after}}, false},
		"no other exporter":              {[2]options{{shop, otlp.WithName("audit")}, {shop, elsewhere}}, false},
		"nothing that has no owner":      {[2]options{{before}, {shop, after}}, false},
		"nothing to one that has none":   {[2]options{{shop, before}, {after}}, false},
		"a service's new key":            {[2]options{{service("shop"), before}, {service("shop"), after}}, true},
		"but not its new endpoint":       {[2]options{{service("shop")}, {service("shop"), elsewhere}}, false},
		"nor another service's data":     {[2]options{{service("shop"), before}, {service("bank"), after}}, false},
		"a name comes before a service":  {[2]options{{shop, service("a")}, {shop, service("b"), elsewhere}}, true},
		"a directory's owner takes all":  {[2]options{{shop, before}, {ownsDirectory, elsewhere}}, true},
		"but for another tenant's items": {[2]options{{withHeaders("X-Scope-OrgID", "a")}, {ownsDirectory}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, logs, protobufWire, func(r *rig) {
				dir := otlp.WithSharedSpool(r.TempDir())
				r.leave(1, append(tc.runs[0], dir)...)
				r.start(append(tc.runs[1], dir)...)
				r.sleep(time.Minute)
				check.Equal(r, "sent", len(accepted(r.collector)) > 0, tc.adopts)
			})
		})
	}
}

func TestARestartWithANewKeySendsTheDataAndTheGapsOfTheSameOwner(t *testing.T) {
	t.Setenv("HOLDFAST_SPOOL_OWNER", "shop")
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		t.Setenv("HOLDFAST_SPOOL_DIR", dir)
		r.collector.Always(otlptest.Fail(http.StatusUnauthorized, "the key is revoked"))
		r.start(withHeaders("api-key", oldKey), otlp.WithMaxAge(time.Hour))
		for _, wait := range []time.Duration{time.Hour, time.Second} { // the first 50 expire
			_ = r.export(50) // which tells of the 401
			r.sleep(wait)
		}
		check.NoError(r, r.Shutdown(context.Background()))

		r.collector.Always(otlptest.Accept())
		r.start(withHeaders("api-key", newKey))
		r.sleep(time.Minute)
		check.Equal(r, "items", sorted(accepted(r.collector)), upTo(50, 100))
		check.Equal(r, "gaps", gapItems(r.collector), map[string]int64{"dropped expired": 50})
		check.Equal(r, "files", batchFiles(r, dir), nil)
	})
}

func TestAnEmptyOwnerIsRefused(t *testing.T) {
	_, err := traces.open(otlp.WithSpoolOwner(" "))
	check.ErrorHas(t, err, "WithSpoolOwner", "empty")
}
