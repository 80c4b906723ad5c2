package watch

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// contradict logs another record than a new guard's receipt promises, and returns the proof that a probe keeps.
func (w *world) contradict() []byte {
	enrolled, g := w.log.Head().Size, w.boot()
	parts := []entry.Part{entry.NewPart(entry.PartResponse, entry.ResponseMeta{Status: 200}.Marshal(), nil)}
	receipt := testkit.Must(entry.SignReceipt(g.Key.Private, g.Enrolment.ID, entry.Record{Kind: entry.Inference, Outcome: entry.Served}, w.log.Head(), parts))
	w.log.Add(g.Batch(w.log, 1, 0), g.Key)
	g.admitted++
	at := func(index uint64) *entry.Inclusion { return w.log.Inclusion(index, enrolled+2, w.log.Checkpoint()) }
	return testkit.Must((&entry.Proof{Receipt: receipt, Declaration: at(0), Enrolment: at(enrolled), Batch: at(enrolled + 1)}).Marshal())
}

// probed starts the monitor again on a folder in which a prober has counted that many equivocations.
func (w *world) probed(count uint64, proof []byte) {
	dir, evidence := w.watch.probes[0].Dir, fmt.Sprint("observations/", count)
	check(w.T, os.MkdirAll(filepath.Join(dir, evidence), 0o700))
	check(w.T, os.WriteFile(filepath.Join(dir, evidence, probe.ProofFile), proof, 0o600))
	var saved map[string]any
	check(w.T, json.Unmarshal(testkit.Must(os.ReadFile(filepath.Join(dir, "counts.json"))), &saved))
	saved["counts"] = probe.Counts{Sent: count, Samples: count, LastCovered: w.now.Add(2 * quietProbes),
		Observations: []probe.Observation{{Code: probe.Equivocation, Count: count, Last: w.now, Evidence: evidence}}}
	check(w.T, os.WriteFile(filepath.Join(dir, "counts.json"), testkit.Must(json.Marshal(saved)), 0o600))
	w.restart()
	check(w.T, w.watch.judgeProbes(w.watch.probes[0]))
}

func TestAProbesEquivocationIsAProofWithAnExhibit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(c *LogConfig) {
		c.Probes = []ProbeTarget{{Options: probe.Options{Service: "chat.example", URL: &url.URL{Scheme: "https", Host: "api.example"}}}}
	})
	first := w.contradict()
	w.probed(1, first)
	w.proves(w.alerts("equivocation")[0])
	w.probed(2, first)
	w.run(8)
	w.alerts()

	w.probed(3, w.contradict())
	w.proves(w.alerts("equivocation")[0])
	w.probed(3, nil)
	w.alerts()

	w.probed(4, nil)
	if incident := w.alerts("equivocation")[0]; incident.Class != alert.Observation || incident.Exhibit != "" {
		t.Errorf("without its proof, it gave %+v", incident)
	}
}
