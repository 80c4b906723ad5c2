package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// An Executor starts tools. It is safe for concurrent use.
type Executor struct {
	boundary boundary
	closed   context.Context
	close    context.CancelFunc
	busy     sync.WaitGroup // counts wardens

	mu    sync.Mutex // guards spare, and orders busy.Add before Close's wait
	spare *warden    // started ahead, since starting this program twice takes longer than most tools do
}

// spareDelay lets a result go out before its warden exits, and the next one starts.
const spareDelay = 5 * time.Millisecond

var errClosed = errors.New("the executor is closed")

// New confines a process on trial, so that an executor that starts also works. The program must call [Init].
func New(p Protected) (*Executor, error) {
	if err := Probe(); err != nil {
		return nil, err
	}
	b, err := newBoundary(p)
	if err != nil {
		return nil, err
	}
	e := &Executor{boundary: b}
	e.closed, e.close = context.WithCancel(context.Background())
	trial, err := e.run(context.Background(), Command{}, nil)
	if err == nil {
		err = trial.Err()
	}
	if err != nil {
		e.Close()
		if errors.Is(err, ErrUnsupported) {
			return nil, err
		}
		return nil, fmt.Errorf("confine a process on trial: %w", err)
	}
	return e, nil
}

// Trial says whether tools can be confined here. Unlike [Probe] it tries, and so learns what a container forbids too.
func Trial() error {
	e, err := New(Protected{})
	if err == nil {
		e.Close()
	}
	return err
}

// Close stops every tool, and returns when no process is left.
func (e *Executor) Close() {
	e.mu.Lock()
	e.close()
	if spare := e.spare; spare != nil {
		e.spare = nil
		e.busy.Go(spare.dismiss)
	}
	e.mu.Unlock()
	e.busy.Wait()
}

// Check refuses commands that could reach something protected, or change one another's programs, or that name missing
// files. Give it the whole catalogue at start-up. Run and Start check their own command again.
func (e *Executor) Check(commands ...Command) error {
	for _, c := range commands {
		if err := c.Validate(); err != nil {
			return err
		}
	}
	return e.boundary.check(commands)
}

// Run gives a tool its input and waits for its end. An error means that the tool was refused or could not start, or
// that the executor failed. Whatever the tool did is in the result.
func (e *Executor) Run(ctx context.Context, c Command, input []byte) (Result, error) {
	if err := cmp.Or(ctx.Err(), c.Validate()); err != nil {
		return Result{}, err
	}
	return e.run(ctx, c, input)
}

func (e *Executor) run(ctx context.Context, c Command, input []byte) (Result, error) {
	defer e.prepareSpare()
	limits := c.Limits.orDefault()
	ctx, cancel := context.WithTimeoutCause(ctx, limits.Time, stopCause(StopTime))
	defer cancel()
	p, err := e.start(ctx, c, func(stdin io.WriteCloser) {
		_, _ = stdin.Write(input) // A tool need not read it all.
		stdin.Close()
	})
	if err != nil {
		return Result{}, err
	}
	defer p.warden.stdout.Close()
	output, readErr := io.ReadAll(io.LimitReader(p.warden.stdout, limits.Output+1))
	if int64(len(output)) > limits.Output {
		output = output[:limits.Output]
		p.overflow()
	}
	result, err := p.Wait()
	result.Stdout = output
	return result, errors.Join(err, readErr)
}

// Start starts a server that speaks in lines. It runs until it exits or is stopped, or until ctx ends.
func (e *Executor) Start(ctx context.Context, c Command) (*Process, error) {
	if err := cmp.Or(ctx.Err(), c.Validate()); err != nil {
		return nil, err
	}
	defer e.prepareSpare()
	return e.start(ctx, c, nil)
}

// start runs feed, if there is one, during the launch, so that the tool finds its input waiting.
func (e *Executor) start(ctx context.Context, c Command, feed func(stdin io.WriteCloser)) (*Process, error) {
	c.Limits = c.Limits.orDefault()
	for {
		w, wasSpare, err := e.takeWarden()
		if err != nil {
			return nil, err
		}
		p := newProcess(ctx, w, c.Limits)
		unlink := context.AfterFunc(e.closed, func() { p.cancel(nil) })
		if feed != nil {
			go feed(p.Stdin)
		}
		err = p.launch(plan{Command: c, Boundary: e.boundary})
		go func() {
			defer e.busy.Done()
			defer unlink()
			p.follow(err == nil)
		}()
		if err == nil {
			return p, nil
		}
		if !wasSpare || !errors.Is(err, errWardenGone) {
			return nil, err
		}
	}
}

func (e *Executor) takeWarden() (w *warden, wasSpare bool, err error) {
	e.mu.Lock()
	if e.closed.Err() != nil {
		e.mu.Unlock()
		return nil, false, errClosed
	}
	e.busy.Add(1)
	w, e.spare = e.spare, nil
	e.mu.Unlock()
	if w != nil {
		return w, true, nil
	}
	if w, err = startWarden(); err != nil {
		e.busy.Done()
	}
	return w, false, err
}

func (e *Executor) prepareSpare() {
	time.AfterFunc(spareDelay, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.spare == nil && e.closed.Err() == nil {
			e.spare, _ = startWarden() // The next start tries again, and reports a failure.
		}
	})
}
