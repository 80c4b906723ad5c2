// Package cli is the rollcall command. docs/commands.md lists its commands, JSON fields and exit statuses.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

// Exit statuses.
const (
	exitOK             = 0
	exitFailed         = 1
	exitUsage          = 2
	exitNotEstablished = 3
)

type commands = []func(*output) *cobra.Command

// groups are the commands that each party needs, as the help lists them.
var groups = []struct {
	title    string
	commands commands
}{
	{"To try it:", commands{demoCommand, demoScriptCommand, devCommand, cannedModelCommand}},
	{"For users:", commands{clientCommand, mcpCommand, receiptsCommand, proofCommand, verifyCommand, graphCommand}},
	{"For verifiers:", commands{policyCommand, monitorCommand, nonceCommand, auditCommand, reportCommand, probeCommand,
		rescreenCommand, exhibitCommand, approveCommand, revokeCommand, evaluationCommand, planCommand, evidenceCommand}},
	{"For providers:", commands{manifestCommand, catalogueCommand, declareCommand, importCommand, collateralCommand}},
	{"For operators:", commands{keygenCommand, serveCommand, mirrorCommand, witnessCommand, anchorCommand, relayCommand, resendCommand, benchCommand}},
}

func rootCommand(out *output) *cobra.Command {
	root := &cobra.Command{
		Use:   "rollcall",
		Short: "A transparency log that shows whether every response of an AI service was attested",
		Long: `Rollcall shows whether every response of an AI service was attested. Start with "rollcall demo".

Exit status: 0 all is well; 1 a check failed; 2 wrong usage or unreadable input;
3 could not be established (incomplete, too old, still pending, unreachable).`,
		SilenceErrors: true, SilenceUsage: true,
	}
	root.PersistentFlags().BoolVar(&out.json, "json", false, "print one JSON object")
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		return fmt.Errorf(`%w; see "%s --help"`, err, c.CommandPath())
	})
	for _, g := range groups {
		root.AddGroup(&cobra.Group{ID: g.title, Title: g.title})
		for _, build := range g.commands {
			command := build(out)
			command.GroupID = g.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(versionCommand(out))
	return root
}

// Run runs the command line, and returns its exit status.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	out := &output{stdout: stdout, stderr: stderr}
	root := rootCommand(out)
	if len(args) > 0 && args[0] == "--version" {
		args = append([]string{"version"}, args[1:]...)
	}
	root.SetArgs(append([]string{}, args...))
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteContextC(ctx)
	if command.Name() == "verify" || command.Name() == "graph" {
		out.onError = fields{"verified": false}
	}
	// A mistake on the command line may have stopped the flags from being read.
	out.json = out.json || (err != nil && slices.Contains(args, "--json"))
	return out.finish(err)
}

// An exit is an error with its status. Without err, the command has already said all there is to say.
type exit struct {
	status int
	err    error
}

func (e *exit) Error() string { return fmt.Sprint(e.err) }
func (e *exit) Unwrap() error { return e.err }

// failure marks an error, if there is one, as a failed check or a failed service.
func failure(err error) error {
	if err == nil {
		return nil
	}
	return &exit{exitFailed, err}
}

func statusOf(err error) int {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	explicit, isExplicit := errors.AsType[*exit](err)
	_, isCheck := errors.AsType[*verify.Error](err)
	_, isTile := errors.AsType[*log.TileError](err)
	switch {
	case err == nil:
		return exitOK
	case isExplicit:
		return explicit.status
	case isTile || is(log.ErrUnreachable, verify.ErrPending, entry.ErrUnsupported, context.Canceled, context.DeadlineExceeded):
		return exitNotEstablished
	case isCheck || isRefusal(err) || is(client.ErrFalseProof, policy.ErrQuorum, policy.ErrLogSignature, policy.ErrUnknownLog, policy.ErrMalformedCheckpoint):
		return exitFailed
	}
	return exitUsage
}
