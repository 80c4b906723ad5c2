// Package servertest turns a test binary into a launcher whose server tells what it can see and do.
package servertest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// Launcher is the name of the program in the folder that [Install] returns.
const Launcher = "test-server"

func init() {
	if filepath.Base(os.Args[0]) == Launcher {
		serve(os.Args[1], os.Args[2], os.Args[3])
	}
}

// Install returns a helper folder that any user can read.
func Install(t *testing.T) string {
	dir := testkit.Must(os.MkdirTemp("", "helpers-"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	program := testkit.Must(os.ReadFile(testkit.Must(os.Executable())))
	if err := os.WriteFile(filepath.Join(dir, Launcher), program, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Ask returns the server's answer to a path such as "/read?file=weights", or the error.
func Ask(server http.RoundTripper, path string) string {
	response, err := (&http.Client{Transport: server}).Get("http://model" + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return string(testkit.Must(io.ReadAll(response.Body)))
}

func serve(model, socket, name string) {
	for path, answer := range map[string]func(file string) any{
		"/name":   func(string) any { return name },
		"/socket": func(string) any { return socket },
		"/pid":    func(string) any { return os.Getpid() },
		"/user":   func(string) any { return fmt.Sprint(os.Getuid(), os.Getgid(), testkit.Must(os.Getgroups())) },
		"/env":    func(string) any { return strings.Join(os.Environ(), "\n") },
		"/print":  func(string) any { fmt.Println("a prompt"); return "printed" },
		"/exit":   func(string) any { os.Exit(7); return nil },
		"/write":  func(file string) any { return overwrite(file) },
		"/cut":    func(file string) any { return os.Truncate(file, 0) },
		"/remove": func(file string) any { return os.Remove(file) },
		"/read": func(file string) any {
			data, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			return string(data)
		},
		"/worker": func(string) any {
			worker := exec.Command("sleep", "600")
			if err := worker.Start(); err != nil {
				return err
			}
			return worker.Process.Pid
		},
	} {
		http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			file := r.FormValue("file")
			if !filepath.IsAbs(file) {
				file = filepath.Join(model, file)
			}
			fmt.Fprint(w, answer(file))
		})
	}
	http.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) { complete(w, r, model, name) })
	loading := make(chan int, 1)
	loading <- http.StatusServiceUnavailable
	http.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case status := <-loading:
			w.WriteHeader(status)
		default:
		}
	})
	http.HandleFunc("/loaded", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, len(loading) == 0) })
	panic(http.Serve(testkit.Must(net.Listen("unix", socket)), nil))
}

// complete gives the model's file "weights" as its reply. The words "exit NAME" in a request end the server.
func complete(w http.ResponseWriter, r *http.Request, model, name string) {
	if request, _ := io.ReadAll(r.Body); strings.Contains(string(request), "exit "+name) {
		os.Exit(7)
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":%q}}]}`,
		testkit.Must(os.ReadFile(filepath.Join(model, "weights"))))
}

func overwrite(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString("x")
	return err
}
