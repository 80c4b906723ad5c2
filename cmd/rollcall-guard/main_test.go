//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/cli"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/relay"
	"github.com/rollcall-log/rollcall/internal/socket/sockettest"
	"github.com/rollcall-log/rollcall/internal/spool"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/nitrotest"
)

const (
	asProgram = "ROLLCALL_TEST_RUN_MAIN"
	common    = `version: 1
service: chat.example
log_policy: log.policy
enrolment_key: keys/enrolment.key
declaration: guard.declaration
model: {name: canned}
safeguards: {name: weapons, type: rules, deny: nerve agent}
`
	inEnclave = "tee: nitro\nlisten: vsock:8000\ningest: vsock:3:8001\nupstream: http://model.invalid\nupstream_via: vsock:3:8002\n"
)

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	m.Run()
}

type system struct {
	*local.System
	t   *testing.T
	ctx context.Context
}

func newSystem(t *testing.T) system {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	s := testkit.Must(local.Start(ctx, local.Options{Dir: t.TempDir(), Epoch: time.Hour, Grace: time.Minute, LoggingDelay: time.Second,
		Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { s.Close() })
	return system{s, t, ctx}
}

func (s system) declare(keys string, flags ...string) (status int, output string) {
	if err := os.WriteFile(s.Path("guard.yaml"), []byte(common+keys), 0o600); err != nil {
		s.t.Fatal(err)
	}
	var out strings.Builder
	status = cli.Run(s.ctx, append([]string{"declare", "--config", s.Path("guard.yaml"), "--key", s.Path("keys", "provider.key")}, flags...), &out, &out)
	return status, out.String()
}

func (s system) ask(url string) {
	s.t.Helper()
	req := testkit.Must(http.NewRequestWithContext(s.ctx, http.MethodPost, url+"/v1/chat/completions",
		strings.NewReader(`{"model":"canned","messages":[{"role":"user","content":"Say: present"}]}`)))
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	defer resp.Body.Close()
	if body := testkit.Must(io.ReadAll(resp.Body)); !bytes.Contains(body, []byte("present")) || resp.Header.Get("Rollcall-Receipt") == "" {
		s.t.Errorf("got %s", body)
	}
}

// fakeNitro has entropy for exactly one instance key.
type fakeNitro struct {
	*nitrotest.Machine
	*strings.Reader
}

func (f fakeNitro) Sample() ([]byte, error) { return f.Attest(entry.Hash{}) }

// enclave runs a guard that has only vsock, and a relay for it.
func (s system) enclave(keys string, open func(string, bool) (tee, error)) (url string, await func(report string), stop func(), status <-chan int) {
	if status, output := s.declare(inEnclave+keys, "--ingest", s.IngestAddress); status != 0 {
		s.t.Fatal(output)
	}
	var h sockettest.Hypervisor
	reports, exited, served := make(chan string, 1000), make(chan int, 1), make(chan error, 1)
	r := testkit.Must(relay.Listen(relay.Options{Network: h.Machine(3), Guests: []uint32{16}, MaxConnections: 8, Idle: time.Minute, Drain: time.Minute,
		Routes: []relay.Route{{From: "127.0.0.1:0", To: "vsock:16:8000"}, {From: "vsock:8001", To: s.IngestAddress},
			{From: "vsock:8002", To: strings.TrimPrefix(s.ModelURL, "http://")}},
		BundleAddress: "vsock:7000", Bundle: func() ([]byte, error) { return guard.Bundle(s.Path("guard.yaml")) },
		Spool: spool.Folder(s.Path("spool")), Report: func(line string) { reports <- line }}))
	ctx, stop := context.WithCancel(s.ctx)
	go func() { served <- r.Serve(ctx) }()
	s.t.Cleanup(func() {
		if stop(); <-served != nil {
			s.t.Error("the relay gave up on the guard")
		}
	})
	m := machine{network: h.Machine(16), openTEE: open, stdout: io.Discard, stderr: io.Discard}
	go func() { exited <- m.run(s.ctx, []string{"--config", "vsock:3:7000"}) }()
	return "http://" + r.Routes()[0].From, func(report string) {
		s.t.Helper()
		for line := ""; !strings.Contains(line, report); {
			select {
			case line = <-reports:
				s.t.Log(line)
			case <-s.ctx.Done():
				s.t.Fatalf("nothing reported %q", report)
			}
		}
	}, stop, exited
}

func TestServesAndDrainsThroughARelay(t *testing.T) {
	s := newSystem(t)
	if status, output := s.declare(inEnclave); status != 2 || !strings.Contains(output, "give --ingest") {
		t.Errorf("without --ingest: status %d, %q", status, output)
	}
	hardware := fakeNitro{nitrotest.New(nil, time.Now()), strings.NewReader(strings.Repeat("s", 32))}
	url, await, stop, status := s.enclave("", func(string, bool) (tee, error) { return hardware, nil })
	await("guest 16: serving at vsock:8000 in a nitro enclave")
	s.ask(url)
	stop()
	if got := <-status; got != 0 || hardware.Len() != 0 || s.ctx.Err() != nil {
		t.Errorf("status %d, with %d bytes of the module's entropy unused", got, hardware.Len())
	}
}

func TestRelayKeepsWhatAGuardCouldNotLog(t *testing.T) {
	s := newSystem(t)
	// The guard's own idea of the folder is not the relay's, and must stay unused.
	url, await, stop, status := s.enclave("drain: 1s\nadmin: vsock:9000\nspool: "+s.Path("inside"), func(string, bool) (tee, error) {
		return simulatedTEE{testkit.TEE}, nil
	})
	await("guest 16: admin at vsock:9000")
	await("guest 16: serving at")
	if err := s.StopLog(); err != nil {
		t.Fatal(err)
	}
	s.ask(url)
	stop()
	if got, err := <-status, s.StartLog(s.ctx); got != 1 || err != nil {
		t.Fatalf("status %d, %v", got, err)
	}
	var out strings.Builder
	got := cli.Run(s.ctx, []string{"resend", s.Path("spool"), "--config", s.Path("guard.yaml"), "--ingest", s.IngestAddress}, &out, &out)
	if _, err := os.Stat(s.Path("inside")); got != 0 || strings.Contains(out.String(), " 0 verified") || err == nil {
		t.Errorf("status %d, %q; the folder inside gives %v", got, &out, err)
	}
}

func TestHostLearnsWhyAGuardFailed(t *testing.T) {
	_, await, _, status := newSystem(t).enclave("", func(string, bool) (tee, error) { return nil, errors.New("no device") })
	await("guest 16: rollcall-guard: no device")
	if got := <-status; got != 1 {
		t.Errorf("status %d", got)
	}
}

func TestHangUp(t *testing.T) {
	// If the tests themselves run under nohup, a child inherits that unless the signal is caught here.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	t.Cleanup(func() { signal.Stop(caught) })
	for name, prelude := range map[string]string{"drains": "", "is ignored as under nohup": "trap '' HUP; "} {
		t.Run(name, func(t *testing.T) {
			s := newSystem(t)
			if status, output := s.declare("tee: simulated\nlisten: 127.0.0.1:0\ningest: " + s.IngestAddress + "\nupstream: " + s.ModelURL); status != 0 {
				t.Fatal(output)
			}
			cmd := exec.CommandContext(s.ctx, "sh", "-c", prelude+`exec "$@" 2>&1`, "sh", testkit.Must(os.Executable()), "--config", s.Path("guard.yaml"))
			cmd.Env = append(os.Environ(), asProgram+"=1")
			output := testkit.Must(cmd.StdoutPipe())
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			lines := bufio.NewScanner(output)
			for lines.Scan() && !strings.HasSuffix(lines.Text(), " in a SIMULATED enclave") {
				t.Log(lines.Text())
			}
			url := strings.Fields(lines.Text())[2]
			output.Close() // The terminal goes too.
			s.ask(url)
			err := cmd.Process.Signal(syscall.SIGHUP)
			if prelude != "" {
				s.ask(url)
				s.ask(url)
				err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM))
			}
			if err := errors.Join(err, cmd.Wait()); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestEvidenceHasNoUserDataOfAnyonesChoice(t *testing.T) {
	var stdout, stderr bytes.Buffer
	m := machine{openTEE: openTEE, stdout: &stdout, stderr: &stderr}
	if status := m.run(t.Context(), []string{"--evidence", "simulated"}); status != 0 || !testkit.Must(evidence.Parse(stdout.Bytes())).Carries(entry.Hash{}) {
		t.Errorf("status %d, %q", status, &stdout)
	}
	for line, says := range map[string]string{
		"":                                   "Usage",
		"--evidence simulated 00ff":          "Usage",
		"--evidence simulated --measurement": "Usage",
		"--evidence abacus":                  "use one of: nitro",
		"--config vsock:7000":                "vsock:CID:PORT",
	} {
		stdout.Reset()
		stderr.Reset()
		if status := m.run(t.Context(), strings.Fields(line)); status != 2 || stdout.Len() > 0 || !strings.Contains(stderr.String(), says) {
			t.Errorf("%s: status %d, %q", line, status, &stderr)
		}
	}
}

func TestMixRestsOnBothSources(t *testing.T) {
	seen := map[string]bool{}
	for _, sources := range []string{"aa", "ab", "ba"} {
		mixed := testkit.Must(mix(strings.NewReader(strings.Repeat(sources[:1], 64)), strings.NewReader(strings.Repeat(sources[1:], 32))))
		for range 2 {
			salt := make([]byte, 32)
			testkit.Must(io.ReadFull(mixed, salt))
			seen[string(salt)] = true
		}
	}
	if _, err := mix(nil, strings.NewReader("short")); err == nil || len(seen) != 6 {
		t.Errorf("%d of 6 salts differ, and a short seed gave %v", len(seen), err)
	}
}
