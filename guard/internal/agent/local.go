package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/sandbox"
	"github.com/rollcall-log/rollcall/internal/taskapi"
)

// exitTime is how long a stdio server has to exit once its input is closed.
const exitTime = 100 * time.Millisecond

// errExecutor is all that a client learns of the executor's errors, which name the guard's files and ports.
var errExecutor = errors.New("the executor could not run it")

// A Program is a tool that runs in the enclave, under the executor. Each call gets a process of its own, so nothing
// runs outside a ticket, and whatever the kernel stops belongs to one call.
type Program struct {
	Executor *sandbox.Executor
	Path     string
	Args     []string
	Env      []string
	// MCPName, unless empty, makes the program a stdio MCP server that knows the tool by this name. Otherwise it reads
	// the arguments on standard input, and writes the result as text.
	MCPName string
}

// Command returns the program under a grant.
func (p Program) Command(g catalogue.Grant, maxOutput int) sandbox.Command {
	return sandbox.Command{Program: p.Path, Args: p.Args, Env: p.Env,
		Grant:  sandbox.Grant{Syscalls: g.Syscalls, Read: g.Read, Write: g.Write, Execute: g.Execute, Ports: g.Connect},
		Limits: sandbox.Limits{Time: time.Duration(g.TimeMS) * time.Millisecond, Memory: int64(g.MemoryMiB) << 20, Output: int64(maxOutput)}}
}

func (Program) binding() entry.Binding { return entry.Measured }

func (p Program) run(ctx context.Context, t *task, call catalogue.Call) (*mcp.CallToolResult, error) {
	select {
	case t.monitor.running <- struct{}{}:
		defer func() { <-t.monitor.running }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	command := p.Command(t.manifest.Tool(call.Tool).Grant, t.monitor.MaxResultBytes)
	if p.MCPName != "" {
		return p.serve(ctx, command, call)
	}
	ended, err := p.Executor.Run(ctx, command, call.Arguments)
	switch err = stopOf(ended, err); {
	case err != nil:
		return nil, err
	case ended.Err() != nil:
		return failure(ended), nil
	case !utf8.Valid(ended.Stdout):
		return nil, errors.New("its output is not UTF-8 text")
	}
	return textResult(string(ended.Stdout), false), nil
}

func (p Program) serve(ctx context.Context, command sandbox.Command, call catalogue.Call) (*mcp.CallToolResult, error) {
	process, err := p.Executor.Start(ctx, command)
	if err != nil {
		return nil, stopOf(sandbox.Result{}, err)
	}
	var result *mcp.CallToolResult
	// The process is stopped here and not by the SDK, so that its end is known.
	session, callErr := taskapi.NewMCPClient().Connect(ctx,
		&mcp.IOTransport{Reader: io.NopCloser(process.Stdout), Writer: process.Stdin, MaxLineLength: int(command.Limits.Output) + 2}, nil)
	if callErr == nil {
		defer session.Close()
		result, callErr = callTool(ctx, session, p.MCPName, call)
	}
	process.Stdin.Close()
	select {
	case <-process.Done():
	case <-time.After(exitTime):
	}
	ended, err := process.Stop()
	if ended.Stop == sandbox.StopCanceled {
		ended = sandbox.Result{}
	}
	switch err = stopOf(ended, err); {
	case err != nil:
		return nil, err
	case callErr == nil:
		return result, nil
	case ended.Err() != nil:
		return failure(ended), nil
	}
	return nil, errors.New("its server gave no MCP result")
}

// stopOf returns an error if the executor failed, or stopped the tool.
func stopOf(ended sandbox.Result, err error) error {
	switch {
	case ended.Stop == sandbox.StopSyscall:
		return &stoppedError{ended.Syscall}
	case err != nil:
		return fmt.Errorf("%w: %w", errExecutor, err)
	case ended.Stop != "":
		return ended.Err()
	}
	return nil
}

// failure is a result and no error, since a tool's complaint may quote its input.
func failure(ended sandbox.Result) *mcp.CallToolResult {
	return textResult(fmt.Sprintf("The tool failed: %v.\n%s", ended.Err(), bytes.ToValidUTF8(ended.Stderr, nil)), true)
}
