package main

import (
	"bufio"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

const marker = "HOLDFAST_TEST_CHILD"

// TestMain lets the test binary stand in for the program, which must have a
// process of its own to use up.
func TestMain(m *testing.M) {
	if os.Getenv(marker) != "" {
		main()
		return
	}
	m.Run()
}

type program struct {
	*exec.Cmd
	output *bufio.Scanner
}

func start(t *testing.T, args ...string) program {
	if len(args) > 0 && runtime.GOOS != "linux" {
		t.Skip("only Linux fails an accept while no client is waiting")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], append(args, "-addr", "127.0.0.1:0")...)
	cmd.Env = append(os.Environ(), marker+"=1")
	output, err := cmd.StdoutPipe()
	check.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	check.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	return program{cmd, bufio.NewScanner(output)}
}

// await skips to the line that has part, and returns what follows that.
func (p program) await(t *testing.T, part string) string {
	t.Helper()
	for p.output.Scan() {
		if _, rest, ok := strings.Cut(p.output.Text(), part); ok {
			return rest
		}
	}
	t.Fatalf("the program never printed %q", part)
	return ""
}

func checkEchoes(t *testing.T, addr string) {
	conn, err := net.Dial("tcp", addr)
	check.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "hello\n")
	check.NoError(t, err)
	line, err := bufio.NewReader(conn).ReadString('\n')
	check.NoError(t, err)
	check.Equal(t, "reply", line, "hello\n")
}

func TestEchoes(t *testing.T) {
	checkEchoes(t, start(t).await(t, "listening on "))
}

func TestRecovers(t *testing.T) {
	p := start(t, "-exhaust", "1s")
	addr := p.await(t, "listening on ")
	check.Equal(t, "first attempt", p.await(t, "attempt 1: "), "too_many_open_files; 19 left; waiting 5 ms")
	checkEchoes(t, addr)
	p.await(t, "recovered after")
	check.NoError(t, p.Process.Signal(os.Interrupt))
	check.NoError(t, p.Wait())
}

func TestGivesUp(t *testing.T) {
	p := start(t, "-exhaust", "1h", "-tries", "3")
	p.await(t, "gave up accepting at failure 3 in a row")
	check.ErrorHas(t, p.Wait(), "exit status 1")
}
