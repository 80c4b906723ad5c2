// Package rekortest is a Rekor in memory that can fail and lie, as the real one will not on request. It shares no
// code with Rekor's client.
package rekortest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// Time is when every entry is integrated, in Unix seconds.
const Time = 1767225600

const entriesPath = "/api/v1/log/entries"

// A Rekor serves on loopback until the test ends. It is safe for concurrent use.
type Rekor struct {
	URL string
	// PublicKey is in PEM.
	PublicKey []byte

	key   *ecdsa.PrivateKey
	keyID [sha256.Size]byte

	mu      sync.Mutex
	tree    *testonly.Tree
	entries []string
	fault   Fault
}

// A Fault answers in Rekor's place. It may pass the request on to honest.
type Fault func(w http.ResponseWriter, r *http.Request, honest http.Handler)

// Down is the fault of an outage.
func Down(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusBadGateway)
}

// Start returns an empty Rekor with a key of its own.
func Start(t testing.TB) *Rekor {
	r := &Rekor{key: testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), tree: testonly.New(rfc6962.DefaultHasher)}
	der := testkit.Must(x509.MarshalPKIXPublicKey(r.key.Public()))
	r.keyID, r.PublicKey = sha256.Sum256(der), pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
	honest := http.NewServeMux()
	honest.HandleFunc("POST "+entriesPath, r.create)
	honest.HandleFunc("GET "+entriesPath+"/{id}", r.find)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if w.Header().Set("Content-Type", "application/json"); r.fault != nil {
			r.fault(w, req, honest)
		} else {
			honest.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Inject sets the fault, or with nil ends it.
func (r *Rekor) Inject(fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
}

// Size counts the entries.
func (r *Rekor) Size() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.entries)
}

func (r *Rekor) create(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	if i := slices.Index(r.entries, string(body)); i >= 0 {
		w.Header().Set("Location", entriesPath+"/"+r.id(i))
		w.WriteHeader(http.StatusConflict)
		_, _ = io.WriteString(w, `{"code": 409}`)
		return
	}
	r.entries = append(r.entries, string(body))
	r.tree.AppendData(body)
	w.WriteHeader(http.StatusCreated)
	r.describe(w, len(r.entries)-1)
}

func (r *Rekor) find(w http.ResponseWriter, req *http.Request) {
	for i := range r.entries {
		if r.id(i) == req.PathValue("id") {
			r.describe(w, i)
			return
		}
	}
	w.WriteHeader(http.StatusNotFound)
}

func (r *Rekor) id(index int) string { return hex.EncodeToString(r.tree.LeafHash(uint64(index))) }

func (r *Rekor) describe(w io.Writer, index int) {
	type object = map[string]any
	var path []string
	for _, h := range testkit.Must(r.tree.InclusionProof(uint64(index), r.tree.Size())) {
		path = append(path, hex.EncodeToString(h))
	}
	head := fmt.Sprintf("rekor.example - 1\n%d\n%s\n", r.tree.Size(), base64.StdEncoding.EncodeToString(r.tree.Hash()))
	signature := base64.StdEncoding.EncodeToString(slices.Concat(r.keyID[:4], r.sign([]byte(head))))
	e := object{"body": []byte(r.entries[index]), "integratedTime": Time, "logID": hex.EncodeToString(r.keyID[:]), "logIndex": index}
	timestamp := r.sign(testkit.Must(json.Marshal(e, json.Deterministic(true))))
	e["verification"] = object{"signedEntryTimestamp": timestamp, "inclusionProof": object{
		"logIndex": index, "treeSize": r.tree.Size(), "rootHash": hex.EncodeToString(r.tree.Hash()), "hashes": path,
		"checkpoint": head + "\n— rekor.example " + signature + "\n",
	}}
	_ = json.MarshalWrite(w, object{r.id(index): e})
}

func (r *Rekor) sign(message []byte) []byte {
	digest := sha256.Sum256(message)
	return testkit.Must(ecdsa.SignASN1(rand.Reader, r.key, digest[:]))
}
