//go:build linux

package deploytest

import (
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/services"
)

type composeFile struct {
	Services map[string]struct {
		Build                   struct{ Context, Dockerfile, Target string }
		Command, Volumes, Ports []string
		WorkingDir              string `yaml:"working_dir"`
		StopGracePeriod         string `yaml:"stop_grace_period"`
	}
}

// A stack runs the Compose file's services as processes. Each finds under /stack only the volumes that it mounts,
// and each SERVICE:PORT stands for a free loopback port, so a wrong mount, name or port fails as it would in Docker.
type stack struct {
	t *testing.T
	composeFile
	// volumes has a folder for each.
	volumes   string
	addresses map[string]string
	running   map[string]*process
	// tls, if set, is for all requests.
	tls *tls.Config
}

func emptyStack(t *testing.T) *stack {
	s := &stack{t, readYAML[composeFile](t, deploy, "compose/compose.yaml"), t.TempDir(), map[string]string{}, map[string]*process{}, nil}
	for _, mount := range s.Services["setup"].Volumes {
		volume, _, _ := strings.Cut(mount, ":")
		check(t, os.Mkdir(s.path(volume), 0o700))
	}
	return s
}

// newStack returns one that is set up, with nothing running.
func newStack(t *testing.T) *stack {
	s := emptyStack(t)
	s.start("setup").exits(0)
	for _, template := range files(t, "compose/templates/*") {
		for _, path := range testkit.Must(filepath.Glob(s.path("*/" + filepath.Base(template)))) {
			write(t, path, s.onLoopback(filepath.Base(filepath.Dir(path)), read(t, path)))
		}
	}
	edit(t, s.path("monitor/monitor.yaml"), "every: 10s\n    poll: 2s", "every: 500ms\n    poll: 500ms")
	return s
}

func (s *stack) path(name string) string { return filepath.Join(s.volumes, name) }

var hostAndPort = regexp.MustCompile(`(0\.0\.0\.0|[a-z][a-z0-9-]*):[0-9]{4}\b`)

// onLoopback replaces the addresses in a service's text.
func (s *stack) onLoopback(service, text string) string {
	return hostAndPort.ReplaceAllStringFunc(text, func(address string) string {
		return s.address(strings.Replace(address, "0.0.0.0", service, 1))
	})
}

// taken holds every address that a stack has been given, since one is free again whenever its service is stopped.
var taken sync.Map

func (s *stack) address(inStack string) string {
	for s.addresses[inStack] == "" {
		free := services.FreeAddress(s.t)
		if _, given := taken.LoadOrStore(free, true); !given {
			s.addresses[inStack] = free
		}
	}
	return s.addresses[inStack]
}

func (s *stack) start(name string) *process {
	s.t.Helper()
	service, top := s.Services[name], s.t.TempDir()
	check(s.t, os.Mkdir(top+"/stack", 0o700))
	for _, mount := range service.Volumes {
		parts := strings.Split(mount, ":")
		check(s.t, os.Symlink(s.path(parts[0]), top+parts[1]))
	}
	args := map[string][]string{"rollcall": {"rollcall"}, "guard": {"rollcall-guard"},
		"setup": {"sh", deploy + "/compose/first-start.sh"}}[service.Build.Target]
	for _, arg := range service.Command {
		// Loopback would not need the flag.
		if strings.HasPrefix(arg, "0.0.0.0:") && !slices.Contains(service.Command, "--allow-plaintext") {
			s.t.Errorf("%s listens at %s without --allow-plaintext", name, arg)
		}
		args = append(args, strings.Replace(s.onLoopback(name, arg), "/stack/", top+"/stack/", 1))
	}
	s.running[name] = start(s.t, top+service.WorkingDir, args...)
	return s.running[name]
}

// up starts all but the monitor, and returns once the guard serves.
func (s *stack) up() {
	s.t.Helper()
	for _, name := range []string{"witness-1", "witness-2", "witness-3", "log", "model"} {
		s.start(name)
	}
	s.start("declare").exits(0)
	s.start("guard")
	s.await("guard:9000/readyz", "ready")
}

// ask sends a request to SERVICE:PORT/PATH, under that name. The status is 0 if nobody answers.
func (s *stack) ask(method, target, body string) (status int, answer string) {
	host, path, _ := strings.Cut(target, "/")
	request := testkit.Must(http.NewRequestWithContext(s.t.Context(), method, "http://"+s.address(host)+"/"+path, strings.NewReader(body)))
	request.Host, request.Close = host, true
	request.Header.Set("Content-Type", "application/json")
	if s.tls != nil {
		request.URL.Scheme = "https"
	}
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: s.tls}}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(data)
}

// await returns the first good answer that has every phrase.
func (s *stack) await(target string, phrases ...string) (answer string) {
	s.t.Helper()
	eventually(s.t, target+" says "+strings.Join(phrases, " and "), func() bool {
		var status int
		status, answer = s.ask(http.MethodGet, target, "")
		return status == http.StatusOK && !slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(answer, p) })
	})
	return answer
}

func (s *stack) chat(want int) {
	s.t.Helper()
	status, answer := s.ask(http.MethodPost, "guard:8000/v1/chat/completions", `{"model":"canned","messages":[{"role":"user","content":"Say: hello"}]}`)
	if status != want || strings.Contains(answer, "hello") != (want == http.StatusOK) {
		s.t.Fatalf("the guard answered %d, want %d: %s", status, want, answer)
	}
}

// awaitComplete returns once the monitor has audited that many records, and found nothing.
func (s *stack) awaitComplete(records string) {
	s.t.Helper()
	s.await("monitor:8070/metrics", `verdict="complete"} 1`, `rollcall_monitor_records{log="stack",service="chat.example"} `+records+"\n")
}
