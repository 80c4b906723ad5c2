package golden

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

// This notices a file that was edited, ignored by git, or given other line ends.
func TestTheFilesAreAsTheyWereWritten(t *testing.T) {
	eachRelease(t, func(t *testing.T) {
		for line := range strings.Lines(read(t, "SHA256SUMS")) {
			want, file, _ := strings.Cut(strings.TrimSpace(line), "  ")
			if fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, file)))) != want {
				t.Errorf("%s has changed; restore it", file)
			}
		}
	})
}

type answer struct {
	Command string `json:"command"`
	Status  int    `json:"status"`
	Output  object `json:"output"`
}

func TestCommandsGiveTheSameAnswers(t *testing.T) {
	eachReleaseOffline(t, func(t *testing.T) {
		for _, file := range glob(t, "answers/*.json") {
			t.Run(filepath.Base(file), func(t *testing.T) {
				then := decode[answer](t, read(t, file))
				keeps(t, then.Output, rollcall(t, then.Status, then.Command))
			})
		}
	})
}

func keeps(t *testing.T, then, now any) {
	t.Helper()
	for _, loss := range losses("", then, now) {
		t.Error(loss)
	}
}

// losses compares two JSON values. Fields may be added, and sentences may be reworded, added or dropped.
func losses(path string, then, now any) (lost []string) {
	switch then := then.(type) {
	case object:
		if now, ok := now.(object); ok {
			for name, value := range then {
				if _, has := now[name]; !has {
					lost = append(lost, path+"."+name+" is gone")
					continue
				}
				lost = append(lost, losses(path+"."+name, value, now[name])...)
			}
			return lost
		}
	case []any:
		now, ok := now.([]any)
		then, now = slices.DeleteFunc(slices.Clone(then), isSentence), slices.DeleteFunc(slices.Clone(now), isSentence)
		if ok && len(then) == len(now) {
			for i := range then {
				lost = append(lost, losses(fmt.Sprintf("%s[%d]", path, i), then[i], now[i])...)
			}
			return lost
		}
	default:
		if then == now || isSentence(then) && isSentence(now) {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s was %v, and is now %v", path, then, now)}
}

func isSentence(value any) bool {
	text, _ := value.(string)
	return strings.Count(text, " ") >= 3
}

func TestWhatCountsAsALoss(t *testing.T) {
	const then = `{"a": {"n": 1}, "list": ["x"], "notes": ["it is not reviewed"], "message": "it is all well"}`
	for _, c := range []struct {
		from, to string
		lost     int
	}{
		{`"n": 1`, `"n": 1, "m": 2`, 0}, {"all well", "all very well", 0}, {`"it is not reviewed"`, "", 0},
		{`"n"`, `"m"`, 1}, {"1", "2", 1}, {"1", `"1"`, 1}, {`{"n": 1}`, "[1]", 1},
		{`"x"`, `"y"`, 1}, {`"x"`, "", 1}, {`"x"`, `"x", "y"`, 1}, {`"it is all well"`, "null", 1},
	} {
		if lost := losses("", decode[any](t, then), decode[any](t, strings.Replace(then, c.from, c.to, 1))); len(lost) != c.lost {
			t.Errorf("%s for %s: %q", c.to, c.from, lost)
		}
	}
}

func TestTheGuardStillMatchesItsDeclaration(t *testing.T) {
	eachRelease(t, func(t *testing.T) {
		config, declared, err := guard.Load("dev/guard.yaml")
		check(t, err)
		check(t, config.Matches(declared))
		verified := decode[answer](t, read(t, "answers/verify-kept.json")).Output
		keeps(t, verified["record"].(object)["declaration"], declared.Entry.ID.String())
	})
}

func TestProbesKeepTheirCounts(t *testing.T) {
	eachRelease(t, func(t *testing.T) {
		stored := decode[object](t, read(t, "probes.json"))
		// Opening sends nothing.
		prober, err := probe.Open(probe.Options{Dir: "probes", Policy: testkit.Must(policy.Load("dev/policy.yaml")),
			Service: "chat.example", URL: testkit.Must(url.Parse(stored["url"].(string)))})
		check(t, err)
		keeps(t, object{"sent": stored["sent"], "covered": stored["covered"]}, decode[any](t, string(testkit.Must(json.Marshal(prober.Summary())))))
	})
}
