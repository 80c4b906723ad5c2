package proxy

import (
	"context"
	"errors"
	"fmt"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/chat"
)

// outsideTask returns the response to a request that names a task which is not open, or nil.
func (x *exchange) outsideTask() *response {
	switch {
	case x.node == nil || x.node.Refusal() == catalogue.Allowed:
		return nil
	case x.node.Refusal() == catalogue.TaskEnded:
		return forbidden("task_ended", "The task has ended. Fetch its file, and start another.")
	}
	return forbidden("unknown_task", "This guard holds no task with that id. A task lives only in the guard that started it.")
}

// checkCalls returns the response to give if a reply inside a task calls a tool as its manifest does not allow.
func (x *exchange) checkCalls(ctx context.Context, read func() ([]chat.Call, error)) *response {
	if x.node == nil {
		return nil
	}
	said, err := read()
	if err == nil && len(said) > entry.MaxCalls {
		err = fmt.Errorf("it calls %d tools, over a task's limit of %d in one reply", len(said), entry.MaxCalls)
	}
	if err != nil {
		return x.badGateway(ctx, unreadable(err))
	} else if len(said) == 0 {
		return nil
	}
	calls, arguments := make([]catalogue.Call, len(said)), make([]string, len(said))
	for i, call := range said {
		calls[i], arguments[i] = catalogue.Call{Tool: call.Name, Arguments: []byte(call.Arguments)}, call.Arguments
	}
	joined, err := entry.JoinArguments(arguments)
	if err != nil {
		return x.badGateway(ctx, unreadable(errors.New("the arguments of its calls are not UTF-8")))
	}
	judgement := x.node.Judge(calls)
	x.findings.update(func(f *found) { f.judgement, f.arguments = judgement, joined })
	if judgement.Denial != "" {
		return forbidden("call_blocked", "The reply calls a tool as the task's manifest does not allow. %s", judgement.Denial)
	}
	return nil
}

// nodeParts returns the parts that only a task's records have, and adds the node to the details.
func (x *exchange) nodeParts(resp *response, f found, d *entry.Details) []entry.Part {
	if x.node == nil {
		return nil
	}
	x.node.Describe(d, f.judgement)
	switch {
	case resp.task != nil:
		return []entry.Part{x.node.Part(entry.PartManifest, nil, resp.task.manifest.Bytes())}
	case f.judgement != nil:
		return []entry.Part{x.node.Part(entry.PartArguments, nil, f.arguments)}
	}
	return nil
}
