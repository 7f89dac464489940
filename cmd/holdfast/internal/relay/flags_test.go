package relay_test

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

func TestFlagsAndFilesMayHaveQuotesAndByteOrderMarks(t *testing.T) {
	collector, id, home := startCollector(t), check.NewIdentity(t), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Chdir(t.TempDir())
	for name, from := range map[string]string{"cert": id.CertFile, "key": id.KeyFile} {
		text, err := os.ReadFile(from)
		check.NoError(t, err)
		check.NoError(t, os.WriteFile(filepath.Join(home, name), append([]byte("\uFEFF"), text...), 0o600))
	}
	check.NoError(t, os.WriteFile(filepath.Join(home, "token"), []byte("\uFEFF\"Bearer hunter2\" \r\n"), 0o600))
	r := start(t, `"`+collector.URL()+`"`, `'~/spool'`, "--tls-cert=~/cert", `--tls-key="~/key"`, "--token-file=~/token",
		`--rate="100"`, `--drop-oldest="false"`, `--pass-header="`+orgID+`"`)
	r.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: id.Pool}}
	check.Equal(t, "status", r.send("a", "Authorization", "Bearer hunter2", orgID, "acme").status, 200)
	awaitSpans(t, collector, orgID, map[string]string{"a": "acme"})
	_, err := os.Stat(filepath.Join(home, "spool", "traces"))
	check.NoError(t, err)
	check.NoError(t, r.stop())

	t.Setenv("HOLDFAST_RELAY_TOKEN", `'hunter3'`)
	r = start(t, collector.URL(), "./~odd", "--pass-header", orgID)
	check.Equal(t, "status", r.send("b", "Authorization", "Bearer hunter3", orgID, "acme").status, 200)
}
