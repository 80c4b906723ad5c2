package modelserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rollcall-log/rollcall/guard/internal/modelserver/servertest"
	"github.com/rollcall-log/rollcall/internal/manifest"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// loaded returns a server that holds files whose contents are their names, and the folder that they came from.
func loaded(t *testing.T, names ...string) (*Server, string) {
	root, files := t.TempDir(), fstest.MapFS{}
	for _, name := range names {
		files[name] = &fstest.MapFile{Data: []byte(name)}
	}
	must(t, os.CopyFS(root, files))
	s := new(Server)
	t.Cleanup(s.Stop)
	must(t, s.Load(t.Context(), testkit.Must(manifest.Make(t.Context(), root, manifest.Options{})), root))
	return s, root
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testServer(t *testing.T, user int) Config {
	return Config{Launcher: filepath.Join(servertest.Install(t), servertest.Launcher), Name: "--a $name", User: user}
}

func script(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+text+"\n"), 0o755))
	return path
}

func expect(t *testing.T, s *Server, answers map[string]string) {
	t.Helper()
	for path, want := range answers {
		if got := servertest.Ask(s, path); !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

// watch returns a function that fails unless the process ends.
func watch(t *testing.T, pid string) func() {
	fd := testkit.Must(unix.PidfdOpen(testkit.Must(strconv.Atoi(pid)), 0))
	return func() {
		t.Helper()
		defer unix.Close(fd)
		n, err := 0, error(unix.EINTR)
		for errors.Is(err, unix.EINTR) {
			n, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 20_000)
		}
		if n != 1 {
			_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
			t.Errorf("process %s lives on: %v", pid, err)
		}
	}
}

func TestFilesCannotChange(t *testing.T) {
	s, root := loaded(t, "weights", "sub/tokenizer", ".gitignore")
	must(t, os.WriteFile(filepath.Join(root, "weights"), []byte("swapped"), 0o600))
	must(t, s.Start(t.Context(), testServer(t, 0)))
	expect(t, s, map[string]string{"/write?file=weights": "not permitted", "/cut?file=weights": "not permitted"})
	expect(t, s, map[string]string{"/read?file=weights": "weights", "/read?file=sub/tokenizer": "sub/tokenizer",
		"/read?file=.gitignore": "no such file or directory"})
}

func TestLifeOfAServer(t *testing.T) {
	t.Setenv("SECRET", "the guard's")
	s, _ := loaded(t, "weights")
	expect(t, s, map[string]string{"/name": "not running"})
	ctx, cancel := context.WithCancel(t.Context())
	must(t, s.Start(ctx, testServer(t, 0)))
	cancel()
	home := filepath.Dir(servertest.Ask(s, "/socket"))
	expect(t, s, map[string]string{"/name": "--a $name", "/loaded": "true", "/print": "printed"})
	if got, want := servertest.Ask(s, "/env"), fmt.Sprintf("PATH=%s\nHOME=%s\nTMPDIR=%[2]s", os.Getenv("PATH"), home); got != want {
		t.Errorf("its environment is %q", got)
	}
	if mode := testkit.Must(os.Stat(home)).Mode().Perm(); mode != 0o700 {
		t.Errorf("the socket's folder has mode %v", mode)
	}
	workerEnds := watch(t, servertest.Ask(s, "/worker"))
	s.Stop()
	workerEnds()
	expect(t, s, map[string]string{"/name": "not running"})
	if _, err := os.Stat(filepath.Dir(home)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("its folder is left: %v", err)
	}
	if output := s.process.output.end(); len(output) > 0 {
		t.Errorf("it kept %q", output)
	}
}

func TestConfinement(t *testing.T) {
	s, _ := loaded(t, "sub/weights")
	defer unix.Umask(unix.Umask(0o022))
	config := testServer(t, 60600)
	unix.Umask(0o077)
	err := s.Start(t.Context(), config)
	if os.Getuid() != 0 {
		if !strings.Contains(fmt.Sprint(err), "must run as root") {
			t.Errorf("without root: %v", err)
		}
		return
	}
	must(t, err)
	expect(t, s, map[string]string{"/user": "60600 60600 []", "/read?file=sub/weights": "sub/weights",
		"/remove?file=sub/weights": "permission denied", "/write?file=sub/weights": "not permitted",
		fmt.Sprintf("/read?file=/proc/%d/environ", os.Getpid()): "permission denied"})
	if env := servertest.Ask(s, "/env"); !strings.HasPrefix(env, "PATH="+confinedPath+"\n") {
		t.Errorf("its environment is %q", env)
	}
	if !strings.Contains(servertest.Ask(s, "/read?file=/proc/self/status"), "NoNewPrivs:\t1") {
		t.Error("it may gain privileges")
	}
	if testkit.Must(unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)) != 0 {
		t.Error("the guard is dumpable")
	}
}

func TestServerDiesWithTheGuard(t *testing.T) {
	if launcher := os.Getenv("TEST_LAUNCHER"); launcher != "" {
		s, _ := loaded(t, "weights")
		must(t, s.Start(t.Context(), Config{Launcher: launcher}))
		fmt.Println(servertest.Ask(s, "/pid"))
		_, _ = io.ReadAll(os.Stdin)
		return
	}
	config := testServer(t, 0)
	guard := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	guard.Env = append(os.Environ(), "TEST_LAUNCHER="+config.Launcher, "TMPDIR="+filepath.Dir(config.Launcher))
	defer testkit.Must(guard.StdinPipe()).Close()
	output := bufio.NewScanner(testkit.Must(guard.StdoutPipe()))
	must(t, guard.Start())
	output.Scan()
	serverEnds := watch(t, output.Text())
	must(t, guard.Process.Kill())
	_ = guard.Wait()
	serverEnds()
}

func TestServersThatDoNotStart(t *testing.T) {
	for launcher, says := range map[string]string{
		filepath.Join(t.TempDir(), "absent"):                        "install the launcher there",
		script(t, "fails", `seq 9999; printf '\033no GPU'; exit 3`): `9999\n\x1bno GPU"`,
		script(t, "ends", "exit 0"):                                 "ended before its server answered (exit status 0)",
		script(t, "hangs", "exec sleep 600"):                        "has not answered GET /health",
	} {
		s, _ := loaded(t, "weights")
		limit := time.Minute
		if filepath.Base(launcher) == "hangs" {
			limit = 50 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		if err := fmt.Sprint(s.Start(ctx, Config{Launcher: launcher})); !strings.Contains(err, says) || len(err) > 2*keptOutput {
			t.Errorf("want %q, got %s", says, err)
		}
		cancel()
	}
}

func TestModelLargerThanMemory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sparse")
	must(t, os.WriteFile(path, nil, 0o600))
	m := testkit.Must(manifest.Make(t.Context(), path, manifest.Options{}))
	free, _ := availableMemory()
	must(t, os.Truncate(path, 4*free))
	// Should the check be gone, this ends the copy before it fills the machine.
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	s := new(Server)
	defer s.Stop()
	if err := s.Load(ctx, m, path); !strings.Contains(fmt.Sprint(err), "of memory for its sealed copy") {
		t.Error(err)
	}
}

func TestLlamaLauncherFindsTheWeights(t *testing.T) {
	// It prints the file after --model, which holds its own name.
	t.Setenv("PATH", filepath.Dir(script(t, "llama-server", `cat "$2"`))+":"+os.Getenv("PATH"))
	launcher := testkit.Must(filepath.Abs("../../../deploy/servers/llama-cpp"))
	var most []string
	for i := range MaxFiles {
		most = append(most, fmt.Sprintf("m-%05d-of-00512.gguf", i+1))
	}
	for says, names := range map[string][]string{
		`was "a b.gguf"`:              {"README.md", "a b.gguf"},
		`was "m-00001-of-00512.gguf"`: most,
		"must hold one .gguf file":    {"q4.gguf", "q8.gguf"},
		"name a single file":          {"model.safetensors"},
	} {
		s, _ := loaded(t, names...)
		if err := s.Start(t.Context(), Config{Launcher: launcher}); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
	// Named as a GPU helper, it would be run as root with one argument.
	if said, err := exec.Command(launcher, "00").CombinedOutput(); err == nil || !strings.Contains(string(said), "the arguments are") {
		t.Errorf("with one argument: %v, %s", err, said)
	}
}
