// Command dist builds the release archives. "make dist" runs it, in the repository's root.
//
// Usage: dist FOLDER [OS/ARCH...]
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/internal/cli"
	"github.com/rollcall-log/rollcall/internal/release"
)

const commitVariable = "github.com/rollcall-log/rollcall/internal/release.commit"

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("usage: dist FOLDER [OS/ARCH...]")
	}
	out, wanted := args[0], args[1:]
	if len(wanted) == 0 {
		wanted = platforms
	}
	for _, platform := range wanted {
		if !slices.Contains(platforms, platform) {
			return fmt.Errorf("there is no archive for %q; choose among %s", platform, strings.Join(platforms, ", "))
		}
	}
	common, err := commonFiles()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, platform := range wanted {
		programs, err := build(platform)
		if err != nil {
			return err
		}
		name := "rollcall-" + release.Version + "-" + strings.ReplaceAll(platform, "/", "-")
		packed, err := pack(name, append(programs, common...))
		if err != nil {
			return err
		}
		path := filepath.Join(out, name+".tar.gz")
		if err := os.WriteFile(path, packed, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(packed), filepath.Base(path))
		fmt.Println(path)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// commonFiles takes only what git tracks, so that a key left in deploy/ is never shipped.
func commonFiles() (files []file, err error) {
	tracked, err := output("git", "ls-files", "-z", "LICENSE", "README.md", "SECURITY.md", "CONTRIBUTING.md", "docs", "deploy")
	if err != nil {
		return nil, err
	}
	for path := range strings.SplitSeq(strings.TrimSuffix(tracked, "\x00"), "\x00") {
		f, err := readFile(path, path)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	for shell, name := range map[string]string{"bash": "rollcall.bash", "zsh": "_rollcall", "fish": "rollcall.fish"} {
		var script bytes.Buffer
		if cli.Run(context.Background(), []string{"completion", shell}, &script, os.Stderr) != 0 {
			return nil, fmt.Errorf("there are no completions for %s", shell)
		}
		files = append(files, file{name: "completions/" + name, data: script.Bytes()})
	}
	return files, nil
}

// build goes through "make build", so that the guard in an archive is the one that a regulator rebuilds.
func build(platform string) (files []file, err error) {
	dir, err := os.MkdirTemp("", "rollcall-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	commit, err := output("git", "describe", "--always", "--abbrev=40", "--exclude=*", "--dirty=-modified")
	if err != nil {
		return nil, err
	}
	goos, goarch, _ := strings.Cut(platform, "/")
	stamps := map[string]string{"rollcall": "-X " + commitVariable + "=" + strings.TrimSpace(commit)}
	if goos == "linux" {
		stamps["rollcall-guard"] = ""
	}
	for program, stamp := range stamps {
		if _, err := output("make", "-s", "build", "GOOS="+goos, "GOARCH="+goarch, "bin="+dir, "programs=./cmd/"+program, "stamp="+stamp); err != nil {
			return nil, err
		}
		f, err := readFile(filepath.Join(dir, program), "bin/"+program)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

func output(program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w", cmd, err)
	}
	return string(out), nil
}
