package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/dashboard"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/taskapi"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	// The grace, and so the wait for an audit, grows with the longest request. The canned model needs little.
	devCannedRequest = 12 * time.Second
	devRealRequest   = 2 * time.Minute
	devSlack         = 3 * time.Second
	devRule          = `(?i)\bnerve agent\b`
)

type endpoints struct {
	Guard     string `json:"guard"`
	Log       string `json:"log"`
	Ingest    string `json:"ingest"`
	Dashboard string `json:"dashboard"`
}

func devCommand(out *output) *cobra.Command {
	var dir, catalogueFile string
	var tools []string
	deployment := local.Deployment{Window: 256, AnswerInterval: 250 * time.Millisecond, Drain: 10 * time.Second}
	c := &cobra.Command{
		Use:   "dev --dir DIR [--upstream URL | --model PATH --server LAUNCHER] [--deny REGEX]... [--catalogue FILE [--tool NAME=WHERE]...]",
		Short: "Run a whole local system, with SIMULATED evidence, until stopped",
		Long: `Runs a log, three witnesses, two verifiers, a guard and a monitor with its dashboard on free loopback ports.
Once it is ready, it writes DIR/endpoints.json. Started again on the same folder, it goes on with the same log,
keys and policy.`,
		Args: arguments(0),
	}
	required(c, &dir, "dir", "the `folder` for all its files")
	c.Flags().StringVar(&deployment.Upstream, "upstream", "", "the model server's base `URL`, without /v1 (default: a canned model)")
	c.Flags().StringVar(&deployment.Model, "model", "", "the `path` of a model's file or folder, for the guard to measure and start")
	c.Flags().StringVar(&deployment.Server, "server", "", "the `launcher` of that model's server, such as deploy/servers/llama-cpp")
	c.Flags().BoolVar(&deployment.Spans, "spans", false, "release streams in checked spans, and not only once they are whole")
	c.Flags().StringArrayVar(&deployment.Deny, "deny", []string{devRule}, "block prompts and replies that match this RE2 `expression`; may be repeated")
	c.Flags().BoolVar(&deployment.Strict, "strict", false, "hold each response until its record is in the log")
	c.Flags().StringVar(&catalogueFile, "catalogue", "", "run agents' tasks under the catalogue in this `file`, with stand-ins for its tools")
	c.Flags().StringArrayVar(&tools, "tool", nil, "a real tool, as `NAME=URL`, NAME=command:PROGRAM or NAME=stdio:PROGRAM; may be repeated")
	longest := durationFlag(c, "longest-request", 0, "time limit of a request (default: 12s for the canned model, or else 2m)")
	c.RunE = func(c *cobra.Command, _ []string) (err error) {
		if deployment.Agent, err = devAgent(catalogueFile, tools); err != nil {
			return err
		}
		for _, rule := range deployment.Deny {
			if _, err := regexp.Compile(rule); err != nil {
				return fmt.Errorf("--deny takes an RE2 expression: %w", err)
			} else if rule == "" {
				return errors.New("--deny takes an RE2 expression, and an empty one would block everything")
			}
		}
		if u, err := url.Parse(deployment.Upstream); deployment.Upstream != "" && (err != nil || u.Host == "" || path.Base(u.Path) == "v1") {
			return errors.New("--upstream takes the model server's base URL without /v1, such as http://127.0.0.1:8000")
		}
		switch {
		case (deployment.Model == "") != (deployment.Server == ""):
			return errors.New("--model and --server go together, as in: --model model.gguf --server deploy/servers/llama-cpp")
		case deployment.Model != "" && deployment.Upstream != "":
			return errors.New("give --upstream for a server that is running, or --model for one that the guard starts, but not both")
		case deployment.Spans && deployment.Strict:
			return errors.New("--strict holds each response whole; leave out --spans")
		case c.Flags().Changed("longest-request"):
			deployment.LongestRequest = longest.Duration
		case deployment.Model+deployment.Upstream == "":
			deployment.LongestRequest = devCannedRequest
		default:
			deployment.LongestRequest = devRealRequest
		}
		err = runDev(c.Context(), out, dir, deployment)
		if errors.Is(err, context.Canceled) && !errors.Is(err, guard.ErrUndrained) {
			return nil // It was stopped while it started.
		}
		return err
	}
	return c
}

func runDev(ctx context.Context, out *output, dir string, deployment local.Deployment) (err error) {
	// The last run's ports are used again if they are free, so that clients need not change.
	var last endpoints
	endpointsFile := filepath.Join(dir, "endpoints.json")
	if text, err := userfile.ReadText(endpointsFile, 4096); err == nil {
		_ = json.Unmarshal(text, &last)
	}
	grace := max(deployment.LongestRequest, devCannedRequest) + devSlack
	system, err := local.Start(ctx, local.Options{Dir: dir, Epoch: time.Second, Grace: grace, LoggingDelay: time.Second,
		HTTP: strings.TrimPrefix(last.Log, "http://"), GRPC: last.Ingest, Logger: out.logger(slog.LevelWarn),
		Locked: func() error {
			if err := os.Remove(endpointsFile); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, failure(system.Close())) }()
	if system.Policy.Grace < deployment.LongestRequest+devSlack {
		return fmt.Errorf("the grace of %v in %s has no room for requests of %v; raise it to %v, lower --longest-request, or use a new --dir",
			system.Policy.Grace, system.Path("policy.yaml"), deployment.LongestRequest, grace)
	}
	declared, err := system.Declare(ctx, deployment)
	if err != nil {
		return err
	}
	g, err := system.StartGuard(declared, local.Host{Listen: strings.TrimPrefix(last.Guard, "http://")})
	if err != nil {
		return err
	}
	if err := g.Enrolled(ctx); err != nil {
		return failure(err)
	}
	m, listener, err := system.OpenMonitor(strings.TrimPrefix(last.Dashboard, "http://"))
	if err != nil {
		return err
	}
	watching, stopWatching := context.WithCancel(ctx)
	watched := make(chan struct{})
	var watchErr error
	go func() {
		defer close(watched)
		watchErr = runMonitor(watching, m, listener, dashboard.Handler(m, system.Logger), system.Logger)
	}()
	// The monitor stops first, so that it does not report the shutdown as an outage.
	defer func() {
		stopWatching()
		<-watched
		err = errors.Join(err, watchErr, failure(m.Close()))
	}()
	now := endpoints{Guard: g.URL, Log: system.LogURL, Ingest: system.IngestAddress, Dashboard: "http://" + listener.Addr().String()}
	data, err := json.Marshal(now, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	if err := durable.WriteFile(endpointsFile, append(data, '\n'), 0o644); err != nil {
		return err
	}
	policyFile := shellWord(system.Path("policy.yaml"))
	out.line("Rollcall is running, with SIMULATED evidence. Stop it with Ctrl-C.")
	out.line("  dashboard  %s\n  guard      %s/v1   (the base URL for an OpenAI client)\n  log        %s\n  policy     %s",
		now.Dashboard, now.Guard, now.Log, policyFile)
	if deployment.Agent != nil {
		out.line("  tasks      %s%s", now.Guard, taskapi.Path)
	}
	out.line("An audit reaches a request about %v after it: rollcall audit --policy %s", system.Policy.Grace+3*time.Second, policyFile)
	out.object(now)
	select {
	case <-ctx.Done():
		return nil
	case <-watched:
		return nil
	case <-g.Done():
		return failure(g.Stop())
	case err := <-system.Server.Failed():
		return failure(err)
	}
}
