package ingest

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

func (w *world) wantStatus(instance entry.Hash, ticket uint64, want pb.LookupStatus) *pb.LookupResponse {
	w.Helper()
	subject := &pb.LookupRequest_Ticket{Ticket: &pb.Ticket{Instance: instance[:], Number: ticket}}
	resp, err := w.rpc.Lookup(w.ctx, &pb.LookupRequest{Subject: subject})
	if resp.GetStatus() != want {
		w.Fatalf("ticket %d: got %v and %v, want %v", ticket, resp.GetStatus(), err, want)
	}
	return resp
}

func (w *world) parse(text []byte) *entry.Inclusion {
	w.Helper()
	var proof entry.Inclusion
	w.check(proof.UnmarshalText(text))
	w.verify(&proof)
	return &proof
}

func (w *world) batchOf(instance entry.Hash, ticket uint64) uint64 {
	w.Helper()
	return w.parse(w.wantStatus(instance, ticket, pb.LookupStatus_LOOKUP_STATUS_FOUND).GetEntry()).Index
}

func (w *world) get(path string, code int, contentType string) []byte {
	w.Helper()
	got := httptest.NewRecorder()
	w.service.Handler().ServeHTTP(got, httptest.NewRequest(http.MethodGet, path, nil))
	if h := got.Header(); got.Code != code || h.Get("Content-Type") != contentType || h.Get("Cache-Control") != "no-store" {
		w.Fatalf("%s: got %d with %v: %s", path, got.Code, h, got.Body)
	}
	return got.Body.Bytes()
}

func (w *world) wantNoProof(path string, code int, want string) {
	w.Helper()
	var body map[string]string
	w.check(json.Unmarshal(w.get(path, code, "application/json"), &body))
	if body["status"] != want || body["message"] == "" {
		w.Fatalf("%s: got %v, want %q", path, body, want)
	}
}

func TestLookupOverGRPC(t *testing.T) {
	w := readyWorld(t)
	declared, enrolled := w.enrol()
	const pending, never = pb.LookupStatus_LOOKUP_STATUS_PENDING, pb.LookupStatus_LOOKUP_STATUS_NEVER_ISSUED
	first := sign(batch(enrolled.ID, 0, 0, 2, 3), instanceKey)
	w.submit(first)
	w.submit(sign(batch(enrolled.ID, 1, 1, 2), instanceKey))
	for ticket, want := range []uint64{2, 3, 2, 2} {
		if got := w.batchOf(enrolled.ID, uint64(ticket)); got != want {
			t.Errorf("ticket %d is at %d, want %d", ticket, got, want)
		}
	}
	resp := w.wantStatus(enrolled.ID, 0, pb.LookupStatus_LOOKUP_STATUS_FOUND)
	for want, text := range map[*entry.Entry][]byte{first: resp.GetEntry(), enrolled: resp.GetEnrolment(), declared: resp.GetDeclaration()} {
		if !bytes.Equal(w.parse(text).Leaf, want.Leaf) {
			t.Errorf("the proof has another %v", want.Body.Type())
		}
	}
	w.wantStatus(enrolled.ID, 5, pending)
	w.wantStatus(entry.Hash{1}, 0, pending)
	w.wantStatus(declared.ID, 0, pending)

	w.submit(sign(&entry.Batch{Instance: enrolled.ID, Number: 3, Admitted: 5, Final: true}, instanceKey))
	w.submit(sign(&entry.Batch{Instance: enrolled.ID, Number: 3, Admitted: 0, Final: true}, instanceKey))
	w.wantStatus(enrolled.ID, 4, pending) // Batch 2 may yet arrive.
	w.wantStatus(enrolled.ID, 5, never)
	w.wantStatus(enrolled.ID, math.MaxUint64, never)

	byID := testkit.Must(w.rpc.Lookup(w.ctx, &pb.LookupRequest{Subject: &pb.LookupRequest_EntryId{EntryId: enrolled.ID[:]}}))
	if w.parse(byID.GetEntry()).Index != 1 || byID.GetEnrolment() != nil {
		t.Errorf("by identity: got %v", byID)
	}
	if _, err := w.rpc.Lookup(w.ctx, &pb.LookupRequest{}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("with no subject: got %v", err)
	}
}

func TestLookupOverHTTP(t *testing.T) {
	w := readyWorld(t)
	declared, enrolled := w.enrol()
	final := batch(enrolled.ID, 0, 1)
	final.Final = true
	w.submit(sign(final, instanceKey))
	path := "/proof/" + enrolled.ID.String()

	proof := testkit.Must(entry.ParseProof(w.get(path+"/1", http.StatusOK, "application/json")))
	for want, part := range []*entry.Inclusion{proof.Declaration, proof.Enrolment, proof.Batch} {
		if w.verify(part) != uint64(want) || !bytes.Equal(part.Checkpoint, proof.Batch.Checkpoint) {
			t.Errorf("part %d is entry %d, or is under another checkpoint", want, part.Index)
		}
	}
	if !bytes.Equal(w.parse(w.get("/proof/"+declared.ID.String(), http.StatusOK, "text/plain; charset=utf-8")).Leaf, declared.Leaf) {
		t.Error("the proof has another leaf")
	}
	w.wantNoProof(path+"/0", http.StatusAccepted, "pending")
	w.wantNoProof("/proof/"+entry.Hash{}.String(), http.StatusAccepted, "pending")
	w.wantNoProof(path+"/2", http.StatusNotFound, "never-issued")
	for _, bad := range []string{"/", "/proof/", "/proof/abc", path + "0", path + "/", path + "/01", path + "/-1", path + "/1/2", path + "/18446744073709551616"} {
		w.wantNoProof(bad, http.StatusBadRequest, "bad-request")
	}
}

func TestTicketIndexAgreesWithAMap(t *testing.T) {
	x := testkit.Must(openIndex(t.TempDir()))
	defer x.close()
	random, instance := rand.New(rand.NewPCG(1, 2)), entry.Hash{7}
	want, values := map[uint64]uint64{}, map[string][]byte{}
	for index := range uint64(60) {
		var tickets []uint64
		for ticket := random.Uint64N(4 * blockSize); len(tickets) < 100; ticket++ {
			if random.IntN(10) == 0 {
				ticket += random.Uint64N(200)
			}
			tickets = append(tickets, ticket)
			if _, taken := want[ticket]; !taken {
				want[ticket] = index
			}
		}
		putTickets(values, instance, runsOf(batch(instance, index, tickets...).Records), index)
	}
	if err := x.write(values); err != nil {
		t.Fatal(err)
	}
	for ticket := range uint64(6 * blockSize) {
		index, recorded := want[ticket]
		if got, found, err := x.batchOf(instance, ticket); err != nil || found != recorded || got != index {
			t.Fatalf("ticket %d: got %d, %t, %v; want %d, %t", ticket, got, found, err, index, recorded)
		}
	}
}

func TestTheIndexOfAFullBatchIsSmall(t *testing.T) {
	var tickets []uint64
	for ticket := range uint64(entry.MaxRecords) {
		tickets = append(tickets, ticket)
	}
	values := map[string][]byte{}
	putTickets(values, entry.Hash{}, runsOf(batch(entry.Hash{}, 0, tickets...).Records), 0)
	if runs := slices.Collect(maps.Values(values)); len(runs) != 1 || len(runs[0]) > 4 {
		t.Fatalf("got %x", runs)
	}
}

func FuzzProofPath(f *testing.F) {
	id := entry.Hash{0xab}.String()
	for _, path := range []string{id, id + "/0", strings.ToUpper(id) + "/7", id + "/+1", "/"} {
		f.Add("/proof/" + path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		what, ok := parseProofPath(path)
		again := "/proof/" + what.id.String()
		if what.ticket != nil {
			again += fmt.Sprintf("/%d", *what.ticket)
		}
		if ok && again != strings.ToLower(path) {
			t.Fatalf("%q was read as %q", path, again)
		}
	})
}
