package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/client"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/taskapi"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	maxPromptFile  = 1 << 20
	maxStartedFile = 1 << 20
)

type mcpFlags struct {
	taskFile, url, prompt, promptFile, dir, caFile string
	timeout                                        *duration
}

func mcpCommand(out *output) *cobra.Command {
	var f mcpFlags
	c := &cobra.Command{
		Use:   "mcp (--task FILE [--dir DIR] | --url URL --prompt TEXT --dir DIR)",
		Short: "Give a task's tools to an MCP client that speaks stdio",
		Long: `Speaks MCP on standard input and output, and passes each call to a guard's gateway. With --url it starts a task
from the prompt; with --task it joins one. With --dir it ends the task once its input ends. It saves the task's
file there, for "rollcall graph", as soon as the task has ended for any reason.`,
		Args: arguments(0),
		RunE: func(c *cobra.Command, _ []string) error { return f.run(c, out) },
	}
	c.Flags().StringVar(&f.taskFile, "task", "", "`file` with the guard's reply to the start of a task, or with its mcp_url")
	c.Flags().StringVar(&f.url, "url", "", "the guard's base `URL`, to start a task")
	c.Flags().StringVar(&f.prompt, "prompt", "", "the user's prompt, as `text`")
	c.Flags().StringVar(&f.promptFile, "prompt-file", "", "`file` with the prompt, which keeps it out of the list of processes")
	c.Flags().StringVar(&f.dir, "dir", "", "the `folder` for the task's file")
	c.Flags().StringVar(&f.caFile, "ca-file", "", "`file` of the certificates to trust for the guard, instead of the system's")
	f.timeout = durationFlag(c, "timeout", 5*time.Minute, "how long to wait for the task to start, and to end")
	return c
}

func (f *mcpFlags) check(out *output) error {
	switch {
	case out.json:
		return errors.New("standard output carries MCP; leave out --json")
	case (f.taskFile == "") == (f.url == ""):
		return errors.New("give --url to start a task, or --task to join one, but not both")
	case f.taskFile != "" && f.prompt+f.promptFile != "":
		return errors.New("the task has its prompt already; leave that out, or start another task with --url")
	case f.url != "" && (f.prompt == "") == (f.promptFile == ""):
		return errors.New("a task starts from the user's prompt; give one of --prompt and --prompt-file")
	case f.url != "" && f.dir == "":
		return errors.New("give --dir, since nobody else could fetch the task's file")
	case f.timeout.Duration <= 0:
		return errors.New("--timeout must be more than zero")
	case f.dir != "":
		return durable.MkdirAll(f.dir, 0o700)
	}
	return nil
}

func (f *mcpFlags) run(c *cobra.Command, out *output) error {
	if err := f.check(out); err != nil {
		return err
	}
	network, err := client.Network(f.caFile)
	if err != nil {
		return fmt.Errorf("--ca-file: %w", err)
	}
	defer network.CloseIdleConnections()
	// A redirect would hand the task's id to another host.
	web := &http.Client{Transport: network, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	task, err := f.open(c.Context(), web)
	if err != nil {
		return err
	}
	in, ok := c.InOrStdin().(io.ReadCloser)
	if !ok {
		in = io.NopCloser(c.InOrStdin())
	}
	// A client that dies during a call must not take the task's file with it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	bridging, done := context.WithCancel(c.Context())
	saved := make(chan error, 1)
	go func() { saved <- f.saveAtEnd(bridging, out, task) }()
	if err = task.Bridge(bridging, in, out.stdout); bridging.Err() != nil {
		err = nil // A signal is how many clients stop their servers.
	}
	done()
	return fromGuard(errors.Join(err, <-saved))
}

// saveAtEnd does not wait for bridging to end if the guard ends the task first, since it keeps the file only for a while.
func (f *mcpFlags) saveAtEnd(bridging context.Context, out *output, task *taskapi.Task) error {
	if f.dir == "" {
		return nil
	}
	for {
		task.AwaitStop(bridging)
		last := bridging.Err() != nil
		if err := f.save(context.WithoutCancel(bridging), out, task); err == nil || last {
			return err
		}
	}
}

func (f *mcpFlags) open(ctx context.Context, web *http.Client) (*taskapi.Task, error) {
	if f.taskFile != "" {
		text, err := userfile.ReadText(f.taskFile, maxStartedFile)
		if err != nil {
			return nil, err
		}
		var started struct {
			MCPURL string `json:"mcp_url"`
		}
		if !bytes.ContainsRune(text, '{') {
			started.MCPURL = string(text)
		} else if json.Unmarshal(text, &started) != nil { // Its error could quote the id.
			return nil, fmt.Errorf("%s is not valid JSON; save the guard's reply unchanged, or its mcp_url alone", f.taskFile)
		}
		task, err := taskapi.Join(web, started.MCPURL)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.taskFile, err)
		}
		return task, nil
	}
	guard, err := client.ParseURL(f.url)
	if err != nil {
		return nil, fmt.Errorf("--url: %w", err)
	}
	if f.promptFile != "" {
		text, err := userfile.ReadText(f.promptFile, maxPromptFile)
		if err != nil {
			return nil, err
		}
		f.prompt = string(text)
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeout.Duration)
	defer cancel()
	task, err := taskapi.Begin(ctx, web, guard.String(), f.prompt)
	return task, fromGuard(err)
}

func (f *mcpFlags) save(ctx context.Context, out *output, task *taskapi.Task) error {
	ctx, cancel := context.WithTimeout(ctx, f.timeout.Duration)
	defer cancel()
	file, err := task.End(ctx)
	if err != nil {
		return fmt.Errorf("the task's file was not saved: %w", err)
	}
	path := filepath.Join(f.dir, "task-"+entry.TaskLink(task.ID).Short()+".json")
	if err := durable.WriteFile(path, file, 0o600); err != nil {
		return err
	}
	out.notice("the task has ended, and its file is %s", shellWord(path))
	return nil
}

// fromGuard gives an error in speaking to a guard its exit status.
func fromGuard(err error) error {
	refused, isRefusal := errors.AsType[*taskapi.Refusal](err)
	if errors.Is(err, taskapi.ErrUnreachable) || (isRefusal && refused.Status >= http.StatusInternalServerError) {
		return &exit{exitNotEstablished, err}
	}
	return failure(err)
}
