package main

import (
	"errors"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"testing"
)

// remoteVariable makes this program the remote.
const remoteVariable = "HOLDFAST_COMPARE_REMOTE"

// Remote is the other end of the connections: the exporters' sink and the accept
// loops' client. It is a second process, so that its CPU time is in nobody's
// figures. It takes calls on its standard input, and exits when that closes.
type Remote struct{ sink sink }

type pipes struct {
	io.Reader
	io.WriteCloser
}

// serveIfRemote does not return if this process is the remote.
func serveIfRemote() {
	if os.Getenv(remoteVariable) == "" {
		return
	}
	if err := rpc.Register(new(Remote)); err != nil {
		panic(err)
	}
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
	os.Exit(0)
}

var startRemote = sync.OnceValues(func() (*rpc.Client, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), remoteVariable+"=1"), os.Stderr
	calls, errIn := cmd.StdinPipe()
	replies, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
		return nil, err
	}
	return rpc.NewClient(pipes{replies, calls}), nil
})

// callRemote calls a method of [Remote], and returns its reply.
func callRemote[Reply any](b *testing.B, method string, arg any) (reply Reply) {
	client, err := startRemote()
	must(b, err)
	must(b, client.Call("Remote."+method, arg, &reply))
	return reply
}
