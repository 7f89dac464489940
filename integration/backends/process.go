//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// A process is a server that can be started again after it has stopped.
type process struct {
	program   string
	args, env []string
	logFile   string
	// ready returns nil once the server answers.
	ready func(context.Context) error

	cmd    *exec.Cmd
	exited chan struct{}
}

// start returns when the server is ready. Call kill afterwards, even if it fails.
func (p *process) start(ctx context.Context) error {
	output, err := os.OpenFile(p.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()

	cmd := exec.Command(p.program, p.args...)
	cmd.Stdout, cmd.Stderr = output, output
	// Servers take settings from variables, so none is inherited.
	cmd.Env = append([]string{}, p.env...)
	// A group of its own lets kill reach nginx's workers too. The signal ends
	// the server if this program dies without cleaning up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		close(exited)
		cancel(errors.New(cmd.ProcessState.String()))
	}()
	if err := eventually(ctx, p.ready); err != nil {
		return p.failure("did not start", err)
	}
	return nil
}

// stop lets the server write out what it has accepted. Killing it would lose
// data that no exporter could have saved.
func (p *process) stop(ctx context.Context) error {
	if err := p.signal(syscall.SIGTERM); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case <-ctx.Done():
		return p.failure("did not stop", context.Cause(ctx))
	case <-p.exited:
	}
	if state := p.cmd.ProcessState; !state.Success() {
		return p.failure("did not stop cleanly", errors.New(state.String()))
	}
	return nil
}

func (p *process) signal(sig syscall.Signal) error {
	if err := p.cmd.Process.Signal(sig); err != nil {
		return p.failure("could not be signalled", err)
	}
	return nil
}

// kill ends the server and its children, whether it is running or frozen.
func (p *process) kill() {
	if p.cmd == nil {
		return
	}
	select {
	case <-p.exited:
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // It fails only if the group has just ended.
		<-p.exited
	}
}

// failure quotes the end of the log, which is often all that is left of a run in CI.
func (p *process) failure(what string, err error) error {
	const tail = 1500
	output, _ := os.ReadFile(p.logFile)
	return fmt.Errorf("%s %s: %w; its log ends:\n%s", p.program, what, err, output[max(0, len(output)-tail):])
}
