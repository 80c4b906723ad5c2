package entry_test

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func sampleTask() *entry.TaskFile {
	p := sample.proof
	return &entry.TaskFile{
		Catalogue: []byte("catalogue"),
		Nodes:     []entry.TaskNode{{Receipt: p.Receipt, Content: p.Content}, {Receipt: p.Receipt}},
		Proofs: &entry.TaskProofs{Batches: []*entry.Inclusion{p.Batch},
			Instances: []entry.TaskInstance{{Enrolment: p.Enrolment, Declaration: p.Declaration, Approvals: p.Approvals}}},
	}
}

func TestTaskFileRoundTrip(t *testing.T) {
	bare := sampleTask()
	bare.Proofs = nil
	for _, task := range []*entry.TaskFile{sampleTask(), bare} {
		got, err := entry.ParseTaskFile(testkit.Must(task.Marshal()))
		if err != nil || !reflect.DeepEqual(got, task) {
			t.Errorf("got %+v, %v; want %+v", got, err, task)
		}
	}
}

func TestInvalidTaskFiles(t *testing.T) {
	good := string(testkit.Must(sampleTask().Marshal()))
	const start = `{"format":"rollcall-task/1",`
	var parts []string
	for i := range 40 {
		parts = append(parts, `"`+strings.Repeat("a", i)+`":""`)
	}
	for _, c := range []struct {
		text  string
		class error
		says  string
	}{
		{"HTTP/1.1 200 OK\n\n" + good, entry.ErrMalformed, "nothing around it"},
		{"\n", entry.ErrMalformed, "is empty"},
		{good[:len(good)/2], entry.ErrMalformed, "is a JSON object"},
		{`{"error":"no"}`, entry.ErrMalformed, "not a task file"},
		{string(testkit.Must(sample.proof.Marshal())), entry.ErrMalformed, "rollcall verify"},
		{strings.Replace(good, "task/1", "task/2", 1), entry.ErrUnsupported, "task/2"},
		{strings.Replace(good, `"nodes"`, `"notes"`, 1), entry.ErrMalformed, "notes"},
		{strings.Replace(good, `"receipt": "UlIB`, `"receipt": "UlIC`, 1), entry.ErrUnsupported, "/nodes/0/receipt"},
		{strings.Replace(good, `"receipt": "UlIB`, `"receipt": "AAAA`, 1), entry.ErrMalformed, "/nodes/0/receipt"},
		{strings.Replace(good, `"batches": [`, `"batches": [null,`, 1), entry.ErrMalformed, "null"},
		{strings.Replace(good, `"instances": [`, `"instances": [{},`, 1), entry.ErrMalformed, "an enrolment"},
		{start + `"nodes":[]}`, entry.ErrMalformed, "1 to 4096 nodes"},
		{start + `"nodes":[{"receipt":null}]}`, entry.ErrMalformed, "with a receipt"},
		{start + `"nodes":[` + strings.Repeat("{},", entry.MaxNodes) + `{}]}`, entry.ErrMalformed, "too many"},
		{start + `"proofs":{"batches":[` + strings.Repeat("null,", entry.MaxNodes) + `null]}}`, entry.ErrMalformed, "too many"},
		{start + `"nodes":[{"content":{` + strings.Join(parts, ",") + `}}]}`, entry.ErrMalformed, "too many"},
	} {
		_, err := entry.ParseTaskFile([]byte(c.text))
		expectError(t, err, c.class, c.says)
	}
}

func TestLargestDetailsFitAReceipt(t *testing.T) {
	at := entry.Moment{Sequence: entry.MaxNodes, Parents: make([]entry.Hash, entry.MaxParents)}
	call := entry.Call{Tool: entry.ToolName(strings.Repeat(`"`, 1000)), Rule: strings.Repeat("r", entry.MaxCallText)}
	details := entry.Details{Node: &entry.Node{Moment: at, Judged: &at}, Calls: slices.Repeat([]entry.Call{call}, entry.MaxCalls)}
	meta := testkit.Must(details.Marshal())
	if len(meta) > entry.MaxReceiptSize*2/3 {
		t.Errorf("the details take %d bytes, which leaves too little for the safeguards and the other parts", len(meta))
	}
	if got := testkit.Must(entry.ParseDetails(meta)); !reflect.DeepEqual(got.Node, details.Node) || !slices.Equal(got.Calls, details.Calls) {
		t.Errorf("read back %+v", got)
	}
}

func TestToolName(t *testing.T) {
	for given, want := range map[string]string{
		"mail.send": "mail.send", "a\nb": "a\uFFFDb", "a\xffb": "a\uFFFDb",
		strings.Repeat("a", 128): strings.Repeat("a", 128), strings.Repeat("é", 65): strings.Repeat("é", 62) + "…",
	} {
		if got := entry.ToolName(given); got != want || !utf8.ValidString(got) {
			t.Errorf("ToolName(%q) = %q, want %q", given, got, want)
		}
	}
}

func FuzzTaskFile(f *testing.F) {
	f.Add(testkit.Must(sampleTask().Marshal()))
	f.Add([]byte(`{"format":"rollcall-task/1","nodes":[{}],"proofs":{}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		task, err := entry.ParseTaskFile(data)
		if err != nil {
			return
		}
		once := testkit.Must(task.Marshal())
		if twice := testkit.Must(testkit.Must(entry.ParseTaskFile(once)).Marshal()); !bytes.Equal(once, twice) {
			t.Error("the file changes each time it is written")
		}
	})
}
