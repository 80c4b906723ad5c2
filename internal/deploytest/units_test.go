//go:build linux

package deploytest

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/relay"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// setting returns the value of a key in a unit or an environment file.
func setting(t *testing.T, path, key string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + key + `=(.*)$`).FindStringSubmatch(strings.ReplaceAll(read(t, path), "\\\n", " "))
	if match == nil {
		t.Fatalf("%s has no %s", path, key)
	}
	return match[1]
}

// commandOf returns a unit's command line, with its files under top.
func commandOf(t *testing.T, unit, top, flags string) []string {
	return strings.Fields(strings.NewReplacer("/usr/local/bin/", "", "/etc/", top+"/etc/", "/var/", top+"/var/", "$FLAGS", flags).
		Replace(setting(t, unit, "ExecStart")))
}

// A program that gets as far as missing its first file has found its flags known and complete, and has opened no socket.
func TestUnitsHaveRealCommands(t *testing.T) {
	t.Parallel()
	flags := map[string]string{
		"rollcall-relay":  setting(t, deploy+"/enclaves/nitro/flags.env", "FLAGS"),
		"rollcall-anchor": "--rekor http://127.0.0.1:0",
	}
	for _, unit := range files(t, "systemd/*.service") {
		name, top := strings.TrimSuffix(filepath.Base(unit), ".service"), t.TempDir()
		start(t, top, commandOf(t, unit, top, flags[name])...).exits(2, top+"/etc/"+strings.Replace(name, "-", "/", 1)+"/")
		if setting(t, unit, "User") != name || !strings.Contains(read(t, deploy, "systemd/sysusers.conf"), "\nu "+name+" ") {
			t.Errorf("%s has no user of its own", name)
		}
	}
	// With --help the guard reads its flags, and does not dial its host.
	start(t, "", append(commandOf(t, deploy+"/enclaves/guest/guard.service", "", ""), "--help")...).exits(0)
}

func TestEnclaveRecipes(t *testing.T) {
	t.Parallel()
	s, unit := emptyStack(t), deploy+"/systemd/rollcall-relay.service"
	s.start("setup").exits(0)
	check(t, os.Mkdir(s.path("guard/collateral"), 0o700))
	for _, recipe := range files(t, "enclaves/*/guard.yaml") {
		path, top := s.path("guard/guard.yaml"), t.TempDir()
		write(t, path, read(t, recipe))
		config, err := guard.LoadConfig(path)
		check(t, err)
		if state := "/var/lib/" + setting(t, unit, "StateDirectory") + "/"; !strings.HasPrefix(config.SpoolFolder(), state) {
			t.Errorf("%s: the relay cannot write the spool outside %s", recipe, state)
		}

		args := commandOf(t, unit, top, setting(t, filepath.Dir(recipe)+"/flags.env", "FLAGS"))
		start(t, top, args...).exits(2, top+"/etc/rollcall/relay/guard.yaml")
		drain := testkit.Must(time.ParseDuration(args[slices.Index(args, "--drain")+1]))
		if drain <= stopTime(t, recipe) || testkit.Must(time.ParseDuration(setting(t, unit, "TimeoutStopSec"))) <= drain {
			t.Errorf("%s: the relay would end before its guard has drained", recipe)
		}

		var routed []string
		for i, arg := range args {
			if arg == "--route" {
				route, err := relay.ParseRoute(args[i+1])
				check(t, err)
				routed = append(routed, vsockPorts(route.From+" "+route.To)...)
			}
		}
		if slices.Sort(routed); !slices.Equal(routed, vsockPorts(read(t, recipe))) {
			t.Errorf("%s uses the vsock ports %v, and the relay has routes for %v", recipe, vsockPorts(read(t, recipe)), routed)
		}
	}
}

func vsockPorts(text string) (ports []string) {
	for _, match := range regexp.MustCompile(`vsock:(?:\d+:)?(\d+)`).FindAllStringSubmatch(text, -1) {
		ports = append(ports, match[1])
	}
	slices.Sort(ports)
	return ports
}

func TestEveryFileIsListedAndHoldsNoKey(t *testing.T) {
	t.Parallel()
	readme := read(t, deploy, "README.md")
	check(t, fs.WalkDir(os.DirFS(deploy), ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || path == "README.md" {
			return err
		}
		if !strings.Contains(readme, d.Name()+"`") {
			t.Errorf("deploy/README.md does not list %s", path)
		}
		if strings.Contains(read(t, deploy, path), "PRIVATE") {
			t.Errorf("deploy/%s seems to hold a private key", path)
		}
		return nil
	}))
}
