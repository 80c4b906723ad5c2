//go:build services

package bench

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/services"
)

const rekorResponses = 8 * httpClients

// BenchmarkRekor gives a new Rekor one entry for each response, from as many callers as the Tessera baseline has.
// Rekor answers once the entry is in its tree. It shares the machine with its Trillian and PostgreSQL.
func BenchmarkRekor(b *testing.B) {
	var rates []float64
	for b.Loop() {
		rates = append(rates, services.IsolatedFigure(b, func() float64 { return rekorRate(b) }))
	}
	b.ReportMetric(median(rates), "records/s")
}

func rekorRate(b *testing.B) float64 {
	url, entries, client := services.StartRekor(b).URL+"/api/v1/log", hashedRekords(httpClients+rekorResponses), newClient()
	defer client.CloseIdleConnections()
	add := func(entries [][]byte) error {
		return spread(len(entries), httpClients, func(i int) error {
			_, err := askRekor(b.Context(), client, http.MethodPost, url+"/entries", entries[i], http.StatusCreated)
			return err
		})
	}
	// The connections are made off the clock, as the guards' are.
	if err := add(entries[:httpClients]); err != nil {
		b.Fatal(err)
	}
	rate, err := perSecond(rekorResponses, func() error { return add(entries[httpClients:]) })
	if err != nil {
		b.Fatal(err)
	}
	var tree struct {
		Size int `json:"treeSize"`
	}
	reply, err := askRekor(b.Context(), client, http.MethodGet, url, nil, http.StatusOK)
	if err != nil || json.Unmarshal(reply, &tree) != nil || tree.Size != len(entries) {
		b.Fatalf("after %d entries, Rekor says %s: %v", len(entries), reply, err)
	}
	return rate
}

// hashedRekords signs n different digests with ECDSA P-256, as Sigstore's own clients do.
func hashedRekords(n int) [][]byte {
	type object = map[string]any
	key := testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: testkit.Must(x509.MarshalPKIXPublicKey(key.Public()))})
	entries := make([][]byte, n)
	for i := range entries {
		digest := sha256.Sum256(fmt.Append(nil, "response ", i))
		entries[i] = testkit.Must(json.Marshal(object{"kind": "hashedrekord", "apiVersion": "0.0.1", "spec": object{
			"data":      object{"hash": object{"algorithm": "sha256", "value": hex.EncodeToString(digest[:])}},
			"signature": object{"content": testkit.Must(ecdsa.SignASN1(rand.Reader, key, digest[:])), "publicKey": object{"content": public}},
		}}))
	}
	return entries
}

func askRekor(ctx context.Context, client *http.Client, method, url string, body []byte, want int) ([]byte, error) {
	request := testkit.Must(http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != want {
		err = fmt.Errorf("status %d: %.200q", response.StatusCode, reply)
	}
	return reply, err
}
