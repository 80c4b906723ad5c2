package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/verify"
)

// Each command reads the large file and then fails on the next thing, unless the file is over its limit.
func TestFileSizes(t *testing.T) {
	o := newOffice(t)
	for _, c := range []struct {
		limit      int64
		line, next string
	}{
		{verify.MaxBodySize, "verify --policy policy.yaml --proof absent --request large", "open absent"},
		{maxReportSize, "evaluation show absent --report large", "open absent"},
		{maxStartedFile, "mcp --task large", "large: "},
	} {
		for size, says := range map[int64]string{c.limit: c.next, c.limit + 1: fmt.Sprintf("over the limit of %d bytes", c.limit)} {
			o.write("large", "")
			if err := os.Truncate("large", size); err != nil {
				t.Fatal(err)
			}
			o.run(c.line, exitUsage, says)
		}
	}
}

func TestThePromptOfATask(t *testing.T) {
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusBadRequest)
	}))
	defer refusing.Close()
	o, line := newOffice(t), "mcp --prompt-file prompt --dir tasks --url "+refusing.URL
	o.write("prompt", strings.Repeat("a", maxPromptFile))
	o.run(line, exitFailed, "status 400")
	o.write("prompt", strings.Repeat("a", maxPromptFile+1))
	o.run(line, exitUsage, "over the limit")
}

func TestRelayLimits(t *testing.T) {
	for _, c := range []struct {
		routes, connections int
		accepted            bool
	}{{maxRoutes, maxConnections, true}, {maxRoutes + 1, 1, false}, {1, maxConnections + 1, false}} {
		f := relayFlags{maxConnections: c.connections, idle: &duration{time.Minute}, drain: &duration{time.Minute}}
		for i := range c.routes {
			f.routes = append(f.routes, fmt.Sprintf("%d=vsock:3:80", 9000+i))
		}
		if _, err := f.options(); (err == nil) != c.accepted {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestTheMostProbes(t *testing.T) {
	o := newOffice(t)
	for flags, says := range map[string]string{
		"-n 100000 --max-tokens 32768 --rate " + fmt.Sprint(mostRate): "open absent",
		"-n 100001":                            "-n must be",
		"-n 1 --max-tokens 32769":              "--max-tokens must be",
		fmt.Sprint("-n 1 --rate ", mostRate+1): "--rate must be",
	} {
		o.run("probe --policy absent --prompts absent --url http://127.0.0.1:1 "+flags, exitUsage, says)
	}
}
