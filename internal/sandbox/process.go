package sandbox

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
)

const stderrKept = 4 << 10

// A Process is a running tool.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.ReadCloser // can be read to its end after the tool's; the caller closes it

	warden     *warden
	reports    *gob.Decoder
	group      int
	ctx        context.Context
	cancel     context.CancelCauseFunc
	overflowed atomic.Bool
	done       chan struct{}
	result     Result // result and err are set before done closes
	err        error
}

// A stopCause is why a process's context ended.
type stopCause Stop

func (s stopCause) Error() string { return Result{Stop: Stop(s)}.Err().Error() }

var errWardenGone = errors.New("the tool's warden had ended before it was given the tool")

func newProcess(ctx context.Context, w *warden, limits Limits) *Process {
	p := &Process{Stdin: w.stdin, warden: w, reports: gob.NewDecoder(w.reports), done: make(chan struct{})}
	p.Stdout = &lineLimiter{ReadCloser: w.stdout, limit: limits.Output, overflow: p.overflow}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	return p
}

// Done is closed when the tool and all its children are gone.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns how the tool ended. An error is the executor's own.
func (p *Process) Wait() (Result, error) {
	<-p.done
	result := p.result
	// Output can be read after the tool's end, and then no stop was needed.
	if p.overflowed.Load() && result.Stop != StopSyscall {
		result.Stop = StopOutput
	}
	return result, p.err
}

// Stop kills the tool unless it has ended, closes its streams, and waits.
func (p *Process) Stop() (Result, error) {
	p.cancel(nil)
	defer p.Stdout.Close()
	return p.Wait()
}

func (p *Process) overflow() {
	p.overflowed.Store(true)
	p.cancel(nil)
}

func (p *Process) launch(plan plan) error {
	if err := p.warden.plans.Encode(plan); err != nil {
		return fmt.Errorf("%w: %w", errWardenGone, err)
	}
	context.AfterFunc(p.ctx, func() { p.warden.orders.Close() })
	started, err := p.nextReport()
	p.group = started.Group
	return err
}

func (p *Process) nextReport() (r report, err error) {
	if err := p.reports.Decode(&r); err != nil {
		return r, fmt.Errorf("the tool's warden ended without a report: %w", err)
	}
	if reason, ok := strings.CutPrefix(r.Failure, ErrUnsupported.Error()); ok {
		return r, fmt.Errorf("%w%s", ErrUnsupported, reason)
	} else if r.Failure != "" {
		return r, errors.New(r.Failure)
	}
	return r, nil
}

// follow returns once the warden has exited, which is a little after the process is done.
func (p *Process) follow(launched bool) {
	defer p.cancel(nil)
	w := p.warden
	if !launched {
		w.dismiss()
		return
	}
	stderr := make(chan []byte)
	go func() { stderr <- readTail(w.stderr, stderrKept) }()
	ended, err := p.nextReport()
	if err != nil && ended.Failure == "" {
		killGroup(p.group) // The warden was killed, and could not.
	}
	p.result, p.err = ended.Result, err
	if cause, ok := errors.AsType[stopCause](context.Cause(p.ctx)); ok && p.result.Stop == StopCanceled {
		p.result.Stop = Stop(cause)
	}
	p.result.Stderr = <-stderr
	closeAll(w.orders, w.reports, w.stdin, w.stderr)
	close(p.done)
	_ = w.cmd.Wait() // The report says more.
}

func readTail(r io.Reader, size int) (tail []byte) {
	chunk := make([]byte, size)
	for {
		n, err := r.Read(chunk)
		tail = append(tail, chunk[:n]...)
		if tail = tail[max(0, len(tail)-size):]; err != nil {
			return tail
		}
	}
}

// A lineLimiter fails at the first line that is too long, so that its reader need not hold one.
type lineLimiter struct {
	io.ReadCloser
	limit, length int64
	overflow      func()
}

func (l *lineLimiter) Read(b []byte) (int, error) {
	if l.length > l.limit {
		return 0, stopCause(StopOutput)
	}
	n, err := l.ReadCloser.Read(b)
	passed := 0
	for line := range bytes.Lines(b[:n]) {
		text, ended := bytes.CutSuffix(line, []byte("\n"))
		if l.length += int64(len(text)); l.length > l.limit {
			l.overflow()
			return passed, stopCause(StopOutput)
		}
		if passed += len(line); ended {
			l.length = 0
		}
	}
	return n, err
}
