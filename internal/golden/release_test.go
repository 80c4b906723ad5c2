package golden

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/internal/cli"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// patience bounds every wait. Only a failing test comes near it.
const patience = 2 * time.Minute

type object = map[string]any

// eachRelease runs a test inside a fresh copy of each release's files.
func eachRelease(t *testing.T, test func(t *testing.T)) {
	for _, stored := range glob(t, "testdata/*") {
		t.Run(filepath.Base(stored), func(t *testing.T) {
			dir := t.TempDir()
			check(t, os.CopyFS(dir, os.DirFS(stored)))
			t.Chdir(dir)
			test(t)
		})
	}
}

// eachReleaseOffline is eachRelease with the stored addresses, which may be anyone's by now, replaced by one that only fails.
func eachReleaseOffline(t *testing.T, test func(t *testing.T)) {
	eachRelease(t, func(t *testing.T) {
		down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
		t.Cleanup(down.Close)
		for _, file := range []string{"dev/policy.yaml", "dev/log.policy"} {
			replace(t, file, `127\.0\.0\.1:\d+`, down.Listener.Addr().String())
		}
		test(t)
	})
}

// rollcall runs a command line, requires an exit status of it, and returns its JSON.
func rollcall(t *testing.T, status int, line string) (output object) {
	t.Helper()
	var stdout, stderr strings.Builder
	if got := cli.Run(t.Context(), strings.Fields("--json "+line), &stdout, &stderr); got != status {
		t.Fatalf("rollcall %s\nexited with %d, want %d\n%s%s", line, got, status, &stdout, &stderr)
	}
	check(t, json.Unmarshal([]byte(stdout.String()), &output))
	return output
}

// start runs a server until the test ends, and returns the JSON that it prints once it serves.
func start(t *testing.T, line string) (output object) {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	printed, stdout := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer stdout.Close()
		status <- cli.Run(ctx, strings.Fields("--json "+line), stdout, t.Output())
	}()
	t.Cleanup(func() {
		stop()
		_, _ = io.Copy(io.Discard, printed)
		if got := <-status; got != 0 {
			t.Errorf("rollcall %s\nexited with %d", line, got)
		}
	})
	defer time.AfterFunc(patience, stop).Stop()
	if err := json.UnmarshalDecode(jsontext.NewDecoder(printed), &output); err != nil || output["error"] != nil {
		t.Fatalf("rollcall %s\ndid not start: %v %v", line, err, output)
	}
	return output
}

// fetch sends a GET, or a POST if there is a body.
func fetch(t *testing.T, url, body string) (status int, answer string) {
	t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	resp, err := (&http.Client{Timeout: patience}).Do(testkit.Must(http.NewRequest(method, url, strings.NewReader(body))))
	check(t, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(testkit.Must(io.ReadAll(resp.Body)))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths := testkit.Must(filepath.Glob(pattern))
	if len(paths) == 0 {
		t.Fatalf("there is no %s", pattern)
	}
	return paths
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func replace(t *testing.T, path, expression, with string) {
	t.Helper()
	text, re := read(t, path), regexp.MustCompile(expression)
	if !re.MatchString(text) {
		t.Fatalf("%s has no %s", path, expression)
	}
	check(t, os.WriteFile(path, []byte(re.ReplaceAllString(text, with)), 0o600))
}
