package golden

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/rekortest"
	"github.com/rollcall-log/rollcall/policy"
)

const withPolicy = " --policy dev/policy.yaml "

func startWitness(t *testing.T, n int) (url string) {
	t.Helper()
	return start(t, fmt.Sprintf("witness --key dev/keys/witness-%d.key --dir dev/witness-%[1]d --logs dev/log.policy --listen 127.0.0.1:0", n))["url"].(string)
}

func TestAWitnessRefusesARollback(t *testing.T) {
	eachReleaseOffline(t, func(t *testing.T) {
		trusted := testkit.Must(policy.Load("dev/policy.yaml"))
		newest := testkit.Must(trusted.Open([]byte(read(t, "dev/log/checkpoint"))))
		older := testkit.Must(entry.ParseProof([]byte(read(t, "user/plain.proof.json")))).Batch.Checkpoint
		url := startWitness(t, 1)

		_, held := fetch(t, fmt.Sprintf("%s/%x/checkpoint", url, sha256.Sum256([]byte(trusted.Origin))), "")
		if text, _, _ := strings.Cut(read(t, "dev/log/checkpoint"), "\n\n"); !strings.HasPrefix(held, text) {
			t.Errorf("the witness holds %q, want %q", held, text)
		}
		if status, size := fetch(t, url+"/add-checkpoint", "old 0\n\n"+string(older)); status != http.StatusConflict || size != fmt.Sprintln(newest.Size) {
			t.Errorf("an older checkpoint got %d %q, want 409 and the size %d", status, size, newest.Size)
		}
	})
}

func TestTheLogGrowsAgain(t *testing.T) {
	eachReleaseOffline(t, func(t *testing.T) {
		check(t, os.WriteFile("stored.checkpoint", []byte(read(t, "dev/log/checkpoint")), 0o600))
		for n := 1; n <= 3; n++ {
			replace(t, "dev/log.policy", fmt.Sprintf(`(witness witness-%d \S+) .*`, n), "$1 "+startWitness(t, n))
		}
		served := start(t, "serve --config dev/serve.yaml")
		replace(t, "dev/policy.yaml", `url: .*`, fmt.Sprint("url: ", served["log"]))
		replace(t, "dev/policy.yaml", `ingest: .*`, fmt.Sprint("ingest: ", served["ingest"]))

		// What the log had is found again.
		rollcall(t, 0, "proof --timeout 2m --receipt user/plain.headers -o again.json"+withPolicy)
		rollcall(t, 0, "verify --proof again.json --request user/plain.request --response user/plain.response"+withPolicy)
		rollcall(t, 0, "graph user/task.json"+withPolicy)

		// The spool has the record that the client's folder waits for.
		waiting := strings.TrimSuffix(filepath.Base(glob(t, "client/unconfirmed/*.txt")[0]), ".txt")
		spooled := float64(len(glob(t, "spool/*.batch")))
		keeps(t, object{"logged": spooled}, rollcall(t, 0, fmt.Sprint("resend spool --timeout 2m --config dev/guard.yaml --ingest ", served["ingest"])))
		keeps(t, object{"pending": 0.0, "findings": []any{}}, rollcall(t, 0, "receipts --dir client"+withPolicy))
		rollcall(t, 0, "verify --proof client/"+waiting+".json"+withPolicy)

		rollcall(t, 0, "nonce --timeout 2m --key dev/keys/verifier-1.key"+withPolicy)
		before := decode[answer](t, read(t, "answers/audit.json")).Output
		fresh := rollcall(t, 0, "audit --checkpoint stored.checkpoint"+withPolicy)
		keeps(t, object{"verdict": "complete", "records": before["records"].(float64) + 1,
			"head": object{"size": before["head"].(object)["size"].(float64) + spooled + 1}}, fresh)
		keeps(t, fresh, rollcall(t, 0, "audit --checkpoint stored.checkpoint --state audit-state"+withPolicy))
	})
}

func TestDevServesAgain(t *testing.T) {
	eachReleaseOffline(t, func(t *testing.T) {
		guard := start(t, "dev --dir dev")["guard"].(string)
		_, stream := fetch(t, guard+"/v1/chat/completions", read(t, "user/blocked.request"))
		check(t, os.WriteFile("stream", []byte(stream), 0o600))
		keeps(t, object{"outcome": "blocked"}, rollcall(t, 0, "proof --timeout 2m --receipt stream -o new.json"+withPolicy))
		rollcall(t, 0, "verify --proof user/plain.proof.json --log dev/log"+withPolicy)
	})
}

func TestTheMonitorResumes(t *testing.T) {
	for _, name := range []string{"clone", "fork"} {
		eachRelease(t, func(t *testing.T) {
			alerts := make(chan string, 100)
			webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				alerts <- string(body)
			}))
			t.Cleanup(webhook.Close)
			replace(t, name+"/monitor.yaml", `logs:`, "webhook: {url: '"+webhook.URL+"'}\nlogs:")
			stored := resumedIncident(t, fmt.Sprint(start(t, "monitor --config "+name+"/monitor.yaml")["url"], "/logs/", name, "/"), name)

			var alert object
			eventually(t, "the stored alert is delivered", func() bool {
				if len(alerts) > 0 {
					alert = decode[object](t, <-alerts)
				}
				return alert != nil && alert["data"].(object)["id"] == stored["id"]
			})
			keeps(t, object{"type": "incident.opened", "data": object{"code": stored["code"]}}, alert)
		})
	}
}

// resumedIncident holds what the monitor says of a log against what it said then, and returns the incident.
func resumedIncident(t *testing.T, url, name string) object {
	t.Helper()
	then := decode[object](t, read(t, name+"/status.json"))
	var now object
	eventually(t, "the monitor has read the log", func() bool {
		_, text := fetch(t, url+"status.json", "")
		now = decode[object](t, text)
		return now["polled"] != nil && now["audited"] == then["size"] // After a fork it audits from the start.
	})
	// The log goes stale as the years pass, which is another incident.
	proofs := func(status object) []any {
		return slices.DeleteFunc(status["incidents"].([]any), func(incident any) bool { return incident.(object)["class"] != "proof" })
	}
	stored := proofs(then)
	keeps(t, stored, proofs(now))
	for i, anchors := range then["anchors"].([]any) {
		keeps(t, object{"read": anchors.(object)["read"], "anchored": anchors.(object)["anchored"]}, now["anchors"].([]any)[i])
	}
	if name == "fork" {
		keeps(t, object{"condition": "lying"}, now)
	}

	incident := stored[0].(object)
	_, exhibit := fetch(t, fmt.Sprint(url, "evidence/", incident["exhibit"]), "")
	check(t, os.WriteFile("served.exhibit.json", []byte(exhibit), 0o600))
	keeps(t, object{"verdict": "proved"}, rollcall(t, 0, "exhibit check served.exhibit.json --policy "+name+"/policy.yaml"))
	return incident
}

func TestTheMirrorResumes(t *testing.T) {
	eachRelease(t, func(t *testing.T) {
		const line = "mirror --policy fork/policy.yaml --log source --to fork/log"
		check(t, os.CopyFS("source", os.DirFS("fork/log")))
		keeps(t, object{"copied": 0.0, "files": 0.0}, rollcall(t, 0, line))
		check(t, os.WriteFile("source/checkpoint", []byte(read(t, "fork/other.checkpoint")), 0o600))
		kept := glob(t, "fork/log/evidence/fork-*")[0]
		keeps(t, object{"conflict": "split-view", "held": read(t, kept+"/held.checkpoint")}, rollcall(t, 1, line))
	})
}

func TestAnchorsGoOn(t *testing.T) {
	eachRelease(t, func(t *testing.T) {
		rekor := rekortest.Start(t)
		stored := decode[answer](t, read(t, "answers/anchors.json")).Output["anchors"].([]any)[0].(object)
		keeps(t, object{"written": []any{}, "file": stored["file"], "anchor": stored["anchor"]}, rollcall(t, 0,
			"anchor --policy fork/policy.yaml --rekor-key fork/rekor.pem --key dev/keys/anchor.key --dir fork/anchors --rekor "+rekor.URL))
	})
}
