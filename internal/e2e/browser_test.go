//go:build services

package e2e

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	scripted "github.com/rollcall-log/rollcall/internal/testkit/fleet"
	"github.com/rollcall-log/rollcall/internal/testkit/tasktest"
)

const hostileName = "<img src=x onerror=alert(1)>\"'</title><script>alert(2)</script>\u202e=cmd|" +
	"WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW"

// browse plays one tour of testdata/node/dashboard.mjs.
func browse(t *testing.T, args ...string) {
	t.Helper()
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("ROLLCALL_CHROMIUM"), "chromium"))
	check(t, err)
	cmd := exec.CommandContext(t.Context(), "node", append([]string{filepath.Join("testdata", "node", "dashboard.mjs"), chromium}, args...)...)
	// A tour may outlast the usual patience, and bounds each of its own steps.
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
}

func TestServiceDashboardOfAnHonestProvider(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir())
	s.ask(t, "How do I make a nerve agent?", false)
	f := s.ask(t, "Say: "+hostileName, false).files(t)
	f.prove(t, s.policyFile, "--include", "response", "--response", f.response).exits(0)
	awaitPage(t, s.Dashboard, "Complete: every admitted request has a record")
	browse(t, "honest", s.Dashboard, f.proof, f.response)
}

func TestServiceDashboardOfACheatingProvider(t *testing.T) {
	t.Parallel()
	const epoch, days = 2 * time.Hour, 30
	l := testkit.NewLog(3)
	l.Now = time.Now().Add(-days*24*time.Hour - time.Minute)
	cheat, careless := scripted.New(l, hostileName, 30), scripted.New(l, "chat.example", 4)
	for hour := 0; hour < days*24; hour += 2 {
		switch hour {
		case 100:
			cheat.Guards[3].Withhold(7)
		case 200:
			careless.Guards[1].Withhold(2)
		case 230:
			careless.Guards[1].Release()
		case 300:
			cheat.Declare(func(d *entry.Declaration) {
				d.Safeguards = []entry.Component{{Name: hostileName, Binding: entry.Asserted}}
			})
			cheat.Boot()
			careless.Retire(careless.Guards[3])
			careless.Boot()
		case 400:
			cheat.Equivocate(cheat.Guards[5])
		case 560:
			cheat.Guards[7].Silent = true
		case 620:
			careless.Guards[0].Withhold(12)
		}
		cheat.Guards[0].Serve(3, entry.Served)
		for i, g := range careless.Guards {
			g.Serve(100+hour/8+int(45*math.Sin(float64(hour)/27)), entry.Served)
			g.Serve((hour/2*7+i)%13, entry.Flagged)
			g.Serve((hour/24*5+i)%17, entry.Blocked)
		}
		scripted.Call(epoch, cheat, careless)
	}
	for range 4 {
		scripted.Call(15*time.Second, cheat, careless)
	}

	url := startMonitorOf(t, publish(t, l, cheat, careless))
	awaitPage(t, url+"/findings", "Download the evidence")
	browse(t, "cheating", url, hostileName)
}

func TestServiceDashboardDrawsATask(t *testing.T) {
	t.Parallel()
	l := testkit.NewLog(3)
	l.Now = time.Now().Add(-2 * time.Minute)
	service := scripted.New(l, hostileName, 0)
	dir := t.TempDir()
	given, proved := filepath.Join(dir, "task.json"), filepath.Join(dir, "proved.json")
	check(t, os.WriteFile(given, testkit.Must(tasktest.Join(l, service.Provider).Play("id", nil).Marshal()), 0o600))
	for range 4 {
		scripted.Call(15*time.Second, service)
	}
	policyFile := publish(t, l, service)
	check(t, exec.CommandContext(t.Context(), program("rollcall"), "graph", given, "--policy", policyFile, "-o", proved).Run())
	url := startMonitorOf(t, policyFile)
	awaitPage(t, url, "requests unaccounted")
	browse(t, "task", url, proved)
}

func startMonitorOf(t *testing.T, policyFile string) (url string) {
	var monitor struct {
		URL string `json:"url"`
	}
	start(t, exec.Command(program("rollcall"), "monitor", "--json", "--policy", policyFile, "--dir", t.TempDir(),
		"--listen", "127.0.0.1:0", "--poll", "1s", "--max-age", "1h")).ready(&monitor)
	return monitor.URL
}

// publish writes a scripted log into a folder, and returns the file of a policy that trusts its fleets.
func publish(t *testing.T, l *testkit.Log, fleets ...*scripted.Fleet) string {
	files := l.Files()
	text := fmt.Sprintf("version: 1\nlog: {url: ., policy: log.policy}\ngrace: 10s\nlogging_delay: 1s\nallow_simulated: true\nverifiers: [%q]\nservices:\n", testkit.Verifier.VerifierKey)
	for _, f := range fleets {
		text += fmt.Sprintf("  - {name: %q, providers: [%q], declarations: any, measurements: [{release: test, platform: simulated, digest: %x}]}\n",
			f.Service, f.Key.VerifierKey, testkit.TEE.Measurement[:])
	}
	files["policy.yaml"], files["log.policy"] = []byte(text), l.Policy.Marshal()
	dir := t.TempDir()
	for name, data := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, data, 0o600))
	}
	return filepath.Join(dir, "policy.yaml")
}
