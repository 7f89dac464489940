package relay_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/relay"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestThePageSaysHowManyClosedTenantsItLeavesOut(t *testing.T) {
	relay.SetMaxClosedShown(t, 1)
	relay.SetScanEvery(t, 20*time.Millisecond)
	collector := startCollector(t)
	acceptOnlyReal(collector, otlptest.Fail(http.StatusUnauthorized, "no such tenant"))
	r := start(t, collector.URL(), t.TempDir(), "--pass-header", orgID, "--max-tenants=1", "--drain=0")
	for _, tenant := range []string{"a", "b", "c", "real"} {
		check.Eventually(t, "a place for "+tenant, func() bool { return r.send(tenant, orgID, tenant).status == http.StatusOK })
	}
	var page string
	check.Eventually(t, "the note", func() bool {
		page = r.get("/?format=json").body
		return strings.Contains(page, "no room for the data of 2 more closed tenants")
	})
	contains(t, "the page", page, "holdfast spool ls ", "1 item stranded", "its tenant is closed")
	check.Equal(t, "commands that send", strings.Count(page, "holdfast spool send"), 1)
}
