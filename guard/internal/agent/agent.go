// Package agent is the guard's reference monitor. It keeps each task's manifest and graph, judges tool calls, runs
// those that are allowed, and gives every step a ticket. docs/agents.md describes it.
//
// Locks are taken in the order task, monitor, roll.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/roll"
	"github.com/rollcall-log/rollcall/internal/catalogue"
)

// Limits bound the time and the memory of tasks. A declaration holds them, so none has a default here.
type Limits struct {
	TimeLimitSeconds int `json:"time_limit_seconds"`
	// MaxNodes counts the manifest and the end too.
	MaxNodes int `json:"max_nodes"`
	// MaxTasks counts those that are open, and those that have ended and whose files are kept.
	MaxTasks int `json:"max_tasks"`
	// MaxTaskBytes limits the content that is kept for one task's file.
	MaxTaskBytes int `json:"max_task_bytes"`
	// MaxLocalCalls is how many local tools run at once, over all tasks.
	MaxLocalCalls int `json:"max_local_calls"`
	// RetentionSeconds is how long a file is kept after the task's end.
	RetentionSeconds int `json:"retention_seconds"`
}

// A Roll issues tickets. Its errors may be shown to the client.
type Roll interface {
	AdmitAs(entry.Kind) (*roll.Ticket, error)
	AdmitEnd() (*roll.Ticket, error)
}

// Options are the arguments of [New].
type Options struct {
	Limits
	// Declaration gives the longest request and strict mode.
	Declaration *entry.Declaration
	Catalogue   *catalogue.Catalogue
	Planner     catalogue.Planner
	// Tools has one for each of the catalogue's, by its name.
	Tools          map[string]Tool
	MaxResultBytes int
	Roll           Roll
	// Logger is given no prompt, argument, result or task id.
	Logger *slog.Logger
}

// A Monitor holds the tasks of one guard, whichever of its instances issues their tickets.
type Monitor struct {
	Options
	gateway http.Handler
	// running has an element for each local tool that runs.
	running chan struct{}

	mu sync.Mutex // guards the rest
	// tasks is keyed by link, so that the time of a look-up tells nothing of an id.
	tasks map[entry.Hash]*task
	// starting counts the places held for tasks that have no manifest yet.
	starting int
	draining bool
	// changed is closed and replaced when a task starts, fails to, ends, or has its file fetched.
	changed chan struct{}
}

// New returns a monitor without tasks.
func New(o Options) (*Monitor, error) {
	for _, tool := range o.Catalogue.Tools {
		if o.Tools[tool.Name].Runner == nil {
			return nil, fmt.Errorf("nothing runs the tool %q", tool.Name)
		}
	}
	m := &Monitor{Options: o, running: make(chan struct{}, o.MaxLocalCalls), tasks: map[entry.Hash]*task{}, changed: make(chan struct{})}
	m.gateway = newGateway(m)
	return m, nil
}

// Plan derives a manifest from a prompt.
func (m *Monitor) Plan(ctx context.Context, prompt string) (*catalogue.Manifest, error) {
	return m.Catalogue.Plan(ctx, m.Planner, prompt)
}

// AdmitTask holds a place for a task, and takes the ticket of its manifest. See [Node.Start].
func (m *Monitor) AdmitTask() (*Node, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var spare *task
	if len(m.tasks)+m.starting >= m.MaxTasks {
		if spare = m.oldestCollected(); spare == nil {
			return nil, fmt.Errorf("it has its limit of %d tasks that are open, or whose files have not been fetched", m.MaxTasks)
		}
	}
	ticket, err := m.Roll.AdmitAs(entry.Manifest)
	if err != nil {
		return nil, err
	}
	if spare != nil {
		spare.expiry.Stop()
		delete(m.tasks, spare.link)
	}
	m.starting++
	return &Node{Ticket: ticket, monitor: m, holdsPlace: true}, nil
}

func (m *Monitor) oldestCollected() (oldest *task) {
	for _, t := range m.tasks {
		if !t.collected.IsZero() && (oldest == nil || t.collected.Before(oldest.collected)) {
			oldest = t
		}
	}
	return oldest
}

// AdmitInference takes the ticket of a request to a model that names a task.
func (m *Monitor) AdmitInference(id string) (*Node, error) { return m.admit(id, entry.Inference, nil) }

func (m *Monitor) find(id string) *task {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tasks[entry.TaskLink(id)]
}

// update makes a change that [Monitor.await] may be waiting for.
func (m *Monitor) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// await waits until count, which is called with the lock, returns 0 or ctx ends. It returns the last count.
func (m *Monitor) await(ctx context.Context, count func() int) int {
	for {
		m.mu.Lock()
		n, changed := count(), m.changed
		m.mu.Unlock()
		if n == 0 || ctx.Err() != nil {
			return n
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (m *Monitor) count(is func(*task) bool) (n int) {
	for _, t := range m.tasks {
		if is(t) {
			n++
		}
	}
	return n
}

func (m *Monitor) countOpen() int {
	return m.starting + m.count(func(t *task) bool { return t.expiry == nil })
}

// Open returns how many tasks have not ended.
func (m *Monitor) Open() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.countOpen()
}

// Drain ends every task, each once its open steps have. It returns how many were still open when ctx ended. The roll
// must have stopped admitting all but ends.
func (m *Monitor) Drain(ctx context.Context) (open int) {
	m.mu.Lock()
	m.draining = true
	tasks := slices.Collect(maps.Values(m.tasks))
	m.mu.Unlock()
	for _, t := range tasks {
		t.stop(entry.EndDrain)
	}
	return m.await(ctx, m.countOpen)
}

// AwaitCollection waits for clients to fetch the files of ended tasks, and returns how many they had not when ctx ended.
func (m *Monitor) AwaitCollection(ctx context.Context) (left int) {
	return m.await(ctx, func() int { return m.count(func(t *task) bool { return t.collected.IsZero() }) })
}

// ErrUnknownTask means that no task has the id, or that its file is no longer kept.
var ErrUnknownTask = errors.New("no task has this id")

// End asks for a task's end, and waits for its record. An error other than [ErrUnknownTask] means that ctx ended
// first, and the task will still end.
func (m *Monitor) End(ctx context.Context, id string) error {
	t := m.find(id)
	if t == nil {
		return ErrUnknownTask
	}
	t.stop(entry.EndRequested)
	select {
	case <-t.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// File hands a task's file, as it stands, to deliver. In strict mode it first waits until each record in it is logged.
// Once the whole file has been delivered, its place may go to a new task.
func (m *Monitor) File(ctx context.Context, id string, deliver func(file []byte) error) error {
	t := m.find(id)
	if t == nil {
		return ErrUnknownTask
	}
	recorded, whole := t.recorded()
	file := &entry.TaskFile{Catalogue: m.Catalogue.Bytes()}
	for _, n := range recorded {
		if m.Declaration.Strict {
			if err := n.Logged(ctx); err != nil {
				return err
			}
		}
		file.Nodes = append(file.Nodes, n.record)
	}
	data, err := file.Marshal()
	if err == nil {
		err = deliver(data)
	}
	if err == nil && whole {
		m.update(func() { t.collected = time.Now() })
	}
	return err
}
