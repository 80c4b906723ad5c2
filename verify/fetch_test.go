package verify_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/verify"
)

func writeFile(dir, path string, data []byte) {
	name := filepath.Join(dir, path)
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, data, 0o600)); err != nil {
		panic(err)
	}
}

// publish writes the story's log to a folder, as C2SP tiles.
func (s *story) publish(t *testing.T) (dir string) { return s.publishTo(t.TempDir()) }

func (s *story) publishTo(dir string) string {
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	for i, leaf := range s.log.Leaves {
		stored = append(stored, testkit.Must(tlog.StoredHashes(int64(i), leaf, reader))...)
	}
	for _, tile := range tlog.NewTiles(layout.TileHeight, 0, int64(len(s.log.Leaves))) {
		writeFile(dir, layout.TilePath(uint64(tile.L), uint64(tile.N), uint8(tile.W)), testkit.Must(tlog.ReadTileData(tile, reader)))
	}
	for n, leaves := range slices.Collect(slices.Chunk(s.log.Leaves, layout.EntryBundleWidth)) {
		var bundle []byte
		for _, leaf := range leaves {
			bundle = append(binary.BigEndian.AppendUint16(bundle, uint16(len(leaf))), leaf...)
		}
		writeFile(dir, layout.EntriesPath(uint64(n), uint8(len(leaves))), bundle)
	}
	writeFile(dir, layout.CheckpointPath, s.log.Checkpoint())
	return dir
}

// serve puts a folder under a path of a web server. The lookup gives the story's proof, or else a status.
func (s *story) serve(t *testing.T, dir string, status int) string {
	mux := http.NewServeMux()
	mux.Handle("/log/", http.StripPrefix("/log", http.FileServer(http.Dir(dir))))
	if status != 0 {
		mux.HandleFunc(fmt.Sprintf("GET /log/proof/%v/%d", s.receipt.Instance, s.receipt.Record.Ticket), func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			if status == http.StatusOK {
				proof := *s.proof
				proof.Receipt = nil
				_, _ = w.Write(testkit.Must(proof.Marshal()))
			}
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/log/"
}

// fetchEachWay fetches from a folder, a static server, and a lookup that answers with status.
func (s *story) fetchEachWay(t *testing.T, dir string, status int, judge func(way string, proof *entry.Proof, err error)) {
	for way, location := range map[string]string{"folder": dir, "static": s.serve(t, dir, 0), "lookup": s.serve(t, dir, status)} {
		proof, err := verify.Fetch(t.Context(), s.policy, location, s.receipt)
		judge(way, proof, err)
	}
}

func TestFetch(t *testing.T) {
	for name, sc := range map[string]script{
		"near": {},
		"bundles apart": {
			declaration: func(s *story, _ *entry.Declaration) { s.pad(300) },
			enrolment:   func(s *story, _ *entry.Enrolment) { s.pad(300) },
			serve:       func(s *story) { s.pad(300); s.head = s.log.Head(); s.pad(300) },
		},
		"among copies and forgeries": {
			enrolment: func(s *story, _ *entry.Enrolment) { s.log.Append(s.declaration.Leaf) },
			serve:     func(s *story) { s.log.Append(s.instance.Enrolment.Leaf); s.head = s.log.Head() },
			batch: func(s *story, b *entry.Batch) {
				s.log.Add(b, s.provider.Key)
				forged := testkit.Sign(b, s.instance.Key).Leaf
				forged[len(forged)-1] ^= 1
				s.log.Append(forged)
			},
		},
	} {
		s := sc.play()
		s.expect(t, name, passes)
		// A lookup that denies the ticket does not have the last word.
		for _, status := range []int{http.StatusOK, http.StatusNotFound, http.StatusForbidden} {
			s.fetchEachWay(t, s.publish(t), status, func(way string, proof *entry.Proof, err error) {
				if err != nil || !bytes.Equal(testkit.Must(proof.Marshal()), testkit.Must(s.proof.Marshal())) {
					t.Errorf("%s, %s, %d: got another proof, or %v", name, way, status, err)
				}
			})
		}
	}
}

func TestFetchOfARecordThatIsNotThere(t *testing.T) {
	withoutRecord := func(_ *story, b *entry.Batch) { b.Records = nil }
	otherRoot := func(s *story) { s.head.Root[0] ^= 1 }
	for name, c := range map[string]struct {
		script script
		want   error
	}{
		"not yet":             {script{batch: withoutRecord}, verify.ErrPending},
		"the log lags behind": {script{batch: withoutRecord, serve: func(s *story) { s.head.Size = 1000 }}, verify.ErrPending},
		"in another history":  {script{batch: withoutRecord, serve: otherRoot}, nil},
	} {
		s := c.script.play()
		s.fetchEachWay(t, s.publish(t), http.StatusAccepted, func(way string, proof *entry.Proof, err error) {
			if proof != nil || (c.want != nil && !errors.Is(err, c.want)) || (c.want == nil && subjectOf(err) != verify.SplitView) {
				t.Errorf("%s, %s: got %v", name, way, err)
			}
		})
	}

	s := script{batch: withoutRecord}.play()
	s.receipt.Head.Root[0] ^= 1
	s.fetchEachWay(t, s.publish(t), http.StatusAccepted, func(way string, _ *entry.Proof, err error) {
		if subjectOf(err) != verify.Receipt {
			t.Errorf("%s: a damaged receipt must accuse nobody, and gave %v", way, err)
		}
	})
}

func TestFetchKeepsEvidence(t *testing.T) {
	for want, sc := range map[verify.Subject]script{
		verify.Equivocation: {batch: func(_ *story, b *entry.Batch) { b.Records[1].Outcome = entry.Failed }},
		verify.SplitView:    {serve: func(s *story) { s.head.Root[0] ^= 1 }},
	} {
		s := sc.play()
		s.fetchEachWay(t, s.publish(t), http.StatusOK, func(way string, proof *entry.Proof, err error) {
			if subjectOf(err) != want || proof == nil {
				t.Errorf("%s: got %v, want %s with the proof", way, err, want)
			}
		})
	}
}

func TestFetchFromADamagedLog(t *testing.T) {
	s := script{}.play()
	s.pad(1)
	s.proof = s.prove()
	size := uint8(len(s.log.Leaves))
	bundle := layout.EntriesPath(0, size)
	for path, want := range map[string]verify.Subject{layout.TilePath(0, 0, size): verify.Tile, bundle: verify.Tile, layout.CheckpointPath: verify.Checkpoint} {
		dir := s.publish(t)
		honest := testkit.Must(os.ReadFile(filepath.Join(dir, path)))
		changed := slices.Clone(honest)
		changed[3] ^= 1
		for _, data := range [][]byte{changed, honest[:len(honest)-1], append(honest, 0)} {
			writeFile(dir, path, data)
			s.fetchEachWay(t, dir, http.StatusOK, func(way string, proof *entry.Proof, err error) {
				want := want
				if way == "lookup" && (path == bundle || path == layout.CheckpointPath) {
					want = passes // The lookup's proof stands in for those two.
				}
				if subjectOf(err) != want || (proof == nil) == (err == nil) {
					t.Errorf("%s, %s: got %v, want %q", path, way, err, want)
				}
			})
		}
	}
}

func TestFetchDistrustsTheLookup(t *testing.T) {
	s := script{}.play()
	dir := s.publish(t)
	fetch := func(status int) (*entry.Proof, error) {
		return verify.Fetch(t.Context(), s.policy, s.serve(t, dir, status), s.receipt)
	}
	if _, err := fetch(http.StatusServiceUnavailable); !errors.Is(err, log.ErrUnreachable) {
		t.Errorf("got %v", err)
	}
	s.proof.Content = map[string][]byte{"reply": []byte("planted")}
	if proof := testkit.Must(fetch(http.StatusOK)); len(proof.Content) > 0 {
		t.Error("the log planted content in the proof")
	}
	s.proof.Batch.Path[0][0] ^= 1
	if proof, err := fetch(http.StatusOK); proof != nil || subjectOf(err) != verify.InclusionPath {
		t.Errorf("got %v", err)
	}
	s.setCheckpoint(s.cosignedBy())
	if proof, err := fetch(http.StatusOK); proof != nil || subjectOf(err) != verify.Cosignature {
		t.Errorf("got %v", err)
	}
}
