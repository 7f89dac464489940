package otlp_test

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// newHome gives the test an empty home directory, and another to work in.
func newHome(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Chdir(t.TempDir())
	return home
}

func TestASpoolsNameAsPeopleTypeIt(t *testing.T) {
	for name, want := range map[string]string{
		"~/spool": "HOME/spool", `"~/my spool/"`: "HOME/my spool", "~": "HOME", `'HOME/a'`: "HOME/a", "\uFEFFa\r": "a", "./~": "~", "it's": "it's",
	} {
		for _, byVariable := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				inHome := strings.NewReplacer("HOME", newHome(t))
				if name := inHome.Replace(name); byVariable {
					t.Setenv("HOLDFAST_SPOOL_DIR", name)
					describeRequest(t, traces)
				} else {
					describeRequest(t, traces, otlp.WithSpool(name))
				}
				_, err := os.Stat(filepath.Join(inHome.Replace(want), "traces"))
				check.NoError(t, err)
			})
		}
	}
}

func TestAHomeThatIsNotKnownMakesNoDirectory(t *testing.T) {
	newHome(t)
	t.Setenv("HOME", "")
	t.Setenv("USERPROFILE", "")
	for name, says := range map[string]string{"~/spool": "begins with ~", "~bob/spool": "only for this user's home"} {
		_, err := otlp.NewTraceExporter(t.Context(), otlp.WithSharedSpool(name))
		check.ErrorHas(t, err, says)

		heard := listen(t)
		t.Setenv("HOLDFAST_SPOOL_DIR", name)
		describeRequest(t, traces)
		check.Equal(t, "reports", []int{len(heard.with("HOLDFAST_SPOOL_DIR is ignored")), len(heard.with(says))}, []int{1, 1})
	}
	made, err := os.ReadDir(".")
	check.Equal(t, "files and error", []any{len(made), err}, []any{0, nil})
}

func TestPEMFilesAsWindowsSavesThem(t *testing.T) {
	server, client, other := check.NewIdentity(t), check.NewIdentity(t), check.NewIdentity(t)
	home := newHome(t)
	join := func(name string, files ...string) string {
		var all []byte
		for _, file := range files {
			text, err := os.ReadFile(file)
			check.NoError(t, err)
			all = append(append(all, "\uFEFF"...), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)
		}
		check.NoError(t, os.WriteFile(filepath.Join(home, name), all, 0o600))
		return `"~/` + name + `"`
	}
	cert, key := join("cert.pem", client.CertFile), join("key.pem", client.KeyFile)
	overBothProtocols(t, func(t *testing.T, protocol otlp.Option) {
		collector := startCollector(t, otlptest.WithTLS(&tls.Config{
			Certificates: []tls.Certificate{server.Certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: client.Pool,
		}))
		env{"CERTIFICATE": join("first.pem", server.CertFile, other.CertFile)}.set(t)
		deliver(t, openAt(t, collector.URL(), protocol, otlp.WithClientCertificate(cert, key)))
		env{"CERTIFICATE": join("second.pem", other.CertFile, server.CertFile), "CLIENT_CERTIFICATE": cert, "CLIENT_KEY": key}.set(t)
		deliver(t, openAt(t, collector.URL(), protocol))
	})
}

func TestAFileThatIsNotPlainPEMIsNamedForWhatItIs(t *testing.T) {
	id := check.NewIdentity(t)
	newHome(t)
	write := func(content []byte) string {
		check.NoError(t, os.WriteFile("file", content, 0o600))
		return "file"
	}
	for says, content := range map[string][]byte{
		"file is DER": id.Certificate.Certificate[0], "UTF-16": []byte("\xff\xfe-\x00"), "file holds no PEM": nil,
	} {
		file, heard := write(content), listen(t)
		for _, opt := range []otlp.Option{otlp.WithClientCertificate(file, id.KeyFile), otlp.WithClientCertificate(id.CertFile, file)} {
			_, err := otlp.NewTraceExporter(t.Context(), opt)
			check.ErrorHas(t, err, says)
		}
		env{"CERTIFICATE": file}.set(t)
		describeRequest(t, traces)
		check.Equal(t, "reported: "+says, len(heard.with(says)) > 0, true)
	}
	for _, block := range []*pem.Block{
		{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte("noise")},
		{Type: "EC PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED"}, Bytes: []byte("noise")},
	} {
		_, err := otlp.NewTraceExporter(t.Context(), otlp.WithClientCertificate(id.CertFile, write(pem.EncodeToMemory(block))))
		check.ErrorHas(t, err, "the key in file is encrypted")
	}
	_, err := otlp.NewTraceExporter(t.Context(), otlp.WithClientCertificate(id.CertFile, "-----BEGIN PRIVATE KEY-----\nhunter22"))
	check.ErrorHas(t, err, "not its text")
	check.Equal(t, "the key is shown", strings.Contains(err.Error(), "hunter22"), false)
}
