package browser_test

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/check"
)

// childVariable makes the test binary a service, which crashes if the value is "crash".
const childVariable = "TEST_CHILD"

var binDir string

func TestMain(m *testing.M) {
	if role := os.Getenv(childVariable); role != "" {
		runService(role == "crash")
		return
	}
	var err error
	if binDir, err = os.MkdirTemp("", "holdfast"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// runService prints its page's address, and serves that until its input ends.
func runService(crash bool) {
	tel, err := holdfast.Start(context.Background())
	if err != nil {
		panic(err)
	}
	if crash {
		panic("out of stock")
	}
	fmt.Println(httptest.NewServer(tel.Handler()).URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

var build = sync.OnceValue(func() error {
	out, err := exec.Command("go", "build", "-C", "../..", "-buildvcs=false", "-o", binDir, "./cmd/holdfast").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
})

// command returns the path of the holdfast command.
func command(t *testing.T) string {
	check.NoError(t, build())
	return filepath.Join(binDir, "holdfast")
}
