//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

const senders = 4

// A trial sends batches through one run of a relay, until all have arrived. In an
// outage the backend is down until the last has been sent.
type trial struct {
	requests [][]byte
	batches  int
	outage   bool
}

// A result covers the process's whole life.
type result struct{ spansPerCPUSecond, peakMiB float64 }

func (t trial) mustRun(program string, argsOf argsFunc) result {
	r, err := t.run(program, argsOf)
	if err != nil {
		log.Fatalf("%s: %v", program, err)
	}
	return r
}

func (t trial) run(program string, argsOf argsFunc) (r result, err error) {
	dir, err := os.MkdirTemp("", "relay")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(dir)
	b := new(backend)
	b.down.Store(t.outage)
	server := httptest.NewServer(b)
	defer server.Close()
	// The Collector does not say which port it got, so it has to be given one.
	free := httptest.NewServer(nil)
	listen := free.Listener.Addr().String()
	free.Close()
	args, err := argsOf(dir, listen, server.URL)
	if err != nil {
		return r, err
	}

	var output bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = []string{}, &output
	if err := cmd.Start(); err != nil {
		return r, err
	}
	if err = t.drive(listen, b); err == nil {
		r.peakMiB, err = peakMiB(cmd.Process.Pid)
	}
	if err := errors.Join(err, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil {
		return r, fmt.Errorf("%w\n%s", err, &output)
	}
	r.spansPerCPUSecond = float64(t.batches*batchSize) / (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	return r, nil
}

func (t trial) drive(listen string, b *backend) error {
	if err := await("the port to open", func() bool {
		conn, err := net.Dial("tcp", listen)
		return err == nil && conn.Close() == nil
	}); err != nil {
		return err
	}
	var wg sync.WaitGroup
	var errs [senders]error
	for sender := range senders {
		wg.Go(func() {
			client := &http.Client{Transport: new(http.Transport)}
			defer client.CloseIdleConnections()
			for i := sender; i < t.batches && errs[sender] == nil; i += senders {
				errs[sender] = post(client, "http://"+listen+"/v1/traces", t.requests[i%len(t.requests)])
			}
		})
	}
	wg.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	b.down.Store(false)
	return await("every span to arrive", func() bool { return b.spans.Load() >= int64(t.batches*batchSize) })
}

func post(client *http.Client, url string, request []byte) error {
	resp, err := client.Post(url, "application/x-protobuf", bytes.NewReader(request))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %q", resp.Status, answer)
	}
	return err
}

func await(what string, done func() bool) error {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("timed out waiting for " + what)
		}
	}
	return nil
}

// peakMiB reads /proc, since a child's rusage starts from its parent's peak.
func peakMiB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var kib float64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &kib)
	return kib / 1024, err
}
