package amd

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/evidence/sevsnp"
	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/snptest"
)

var (
	now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	// Version 2 does not name its product.
	oldGenoa = sync.OnceValue(func() *snptest.Machine { return snptest.New(snptest.Template("Genoa", 2), now) })
	milan    = sync.OnceValue(func() *snptest.Machine { return snptest.New(snptest.Template("Milan", 3), now) })
)

func attest(m *snptest.Machine) []byte { return testkit.Must(m.Attest(entry.Hash{1})) }

// fetch runs Fetch against handler on loopback, and also returns what was asked for.
func fetch(t *testing.T, handler http.Handler, document []byte) (files map[string][]byte, asked []string, err error) {
	server := httptest.NewServer(http.StripPrefix("/mirror", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked = append(asked, r.URL.RequestURI())
		handler.ServeHTTP(w, r)
	})))
	files, err = Fetch(t.Context(), server.Client(), server.URL+"/mirror/", document)
	server.Close()
	return files, asked, err
}

// answering replaces the answer for paths that contain part.
func answering(next http.Handler, part string, status int, body []byte) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, part) {
			next.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(status)
		_, _ = w.Write(body)
	})
}

func wantSufficient(t *testing.T, m *snptest.Machine, files map[string][]byte) {
	t.Helper()
	options := claims.Options{Collateral: slices.Collect(maps.Values(files)), From: now, Until: now, TestRoots: []entry.Hash{m.Root()}}
	c, err := sevsnp.Verify(attest(m), options)
	if err != nil || len(c.Problems) > 0 || !strings.Contains(fmt.Sprint(c.Checked), "revocation list") {
		t.Errorf("with the fetched files: %+v, %v", c, err)
	}
	for name := range files {
		if !regexp.MustCompile(`^[a-z0-9-]+\.(der|pem)$`).MatchString(name) {
			t.Errorf("unsafe file name %q", name)
		}
	}
}

func wantError(t *testing.T, files map[string][]byte, err error, want string) {
	t.Helper()
	if files != nil || err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %d files and error %v, want an error with %q", len(files), err, want)
	}
}

func TestEachProduct(t *testing.T) {
	const levels, turinLevels = "blSPL=2&snpSPL=40&teeSPL=3&ucodeSPL=200", "blSPL=2&fmcSPL=1&snpSPL=40&teeSPL=3&ucodeSPL=200"
	for _, test := range []struct {
		machine  *snptest.Machine
		products []string
		query    string
	}{
		{milan().Sibling(), []string{"Milan"}, levels},
		{oldGenoa().Sibling(), []string{"Milan", "Genoa"}, levels},
		{snptest.New(snptest.Template("Siena", 5), now), []string{"Genoa"}, levels},
		{snptest.New(snptest.Template("Turin", 2), now), []string{"Turin"}, turinLevels},
	} {
		m := test.machine
		m.TCB = snptest.TCB{FMC: 1, Bootloader: 2, TEE: 3, SNP: 40, Microcode: 200}
		// The VCEK is for the reported TCB, not the least.
		m.Edit = func(report []byte) { clear(report[snptest.OffsetLaunchTCB:][:8]) }
		files, asked, err := fetch(t, m.KDS(), attest(m))
		if err != nil {
			t.Fatal(err)
		}
		wantSufficient(t, m, files)
		var want []string
		for _, product := range test.products {
			want = append(want, fmt.Sprintf("/vcek/v1/%s/%x?%s", product, m.Chip, test.query))
		}
		folder := "/vcek/v1/" + test.products[len(test.products)-1]
		if want = append(want, folder+"/cert_chain", folder+"/crl"); !slices.Equal(asked, want) {
			t.Errorf("asked for %q, want %q", asked, want)
		}
	}
}

func TestWrongProductAnswersWithAnotherKey(t *testing.T) {
	m := oldGenoa()
	files, _, err := fetch(t, answering(m.KDS(), "/Milan/", http.StatusOK, milan().Collateral()[0]), attest(m))
	if err != nil {
		t.Fatal(err)
	}
	wantSufficient(t, m, files)
}

func TestKeysThatCannotBeFetched(t *testing.T) {
	for want, vlek := range map[string]bool{"only to the cloud": true, "masked": false} {
		m := oldGenoa().Sibling()
		m.VLEK, m.MaskChip = vlek, !vlek
		files, asked, err := fetch(t, m.KDS(), append(attest(m), 0))
		wantError(t, files, err, want)
		if len(asked) > 0 {
			t.Errorf("asked for %q", asked)
		}
		m.Extended = true
		if files, _, err = fetch(t, m.KDS(), attest(m)); err != nil || len(files) != 2 {
			t.Fatalf("an extended report gives %d files and %v", len(files), err)
		}
		wantSufficient(t, m, files)
	}
}

func TestFaultyAnswers(t *testing.T) {
	m, other := milan(), oldGenoa().Collateral()
	chip := fmt.Sprintf("%x", m.Chip)
	for _, test := range []struct {
		part   string
		status int
		body   []byte
		want   string
	}{
		{chip, 404, nil, "Milan: the service does not have it (status 404)"},
		{chip, 500, nil, "status 500"},
		{chip, 200, []byte("<html>"), "not a DER certificate"},
		{chip, 200, other[0], "did not sign the report"},
		{chip, 200, make([]byte, unwrap.MaxFileSize+1), "over the limit"},
		{"cert_chain", 404, nil, "chain for Milan"},
		{"cert_chain", 200, nil, "not two PEM certificates"},
		{"cert_chain", 200, other[1], "does not lead to"},
		{"crl", 403, nil, "status 403"},
		{"crl", 200, []byte("<html>"), "not a DER list"},
		{"crl", 200, other[2], "signed by the chain's root"},
	} {
		files, _, err := fetch(t, answering(m.KDS(), test.part, test.status, test.body), attest(m))
		wantError(t, files, err, test.want)
	}
}

func TestBadInput(t *testing.T) {
	files, _, err := fetch(t, milan().KDS(), attest(milan())[:1000])
	wantError(t, files, err, "cut short")
	for _, address := range []string{"", "127.0.0.1:1", "file:///kds", "http://me:secret@localhost"} {
		files, err = Fetch(t.Context(), &http.Client{Transport: inMemory{milan().KDS()}}, address, attest(milan()))
		wantError(t, files, err, "must be an http or https URL")
	}
}

// inMemory serves without a socket, which would stop synctest's clock.
type inMemory struct{ http.Handler }

func (h inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func TestWaiting(t *testing.T) {
	m := milan()
	const hang = 0
	for name, test := range map[string]struct {
		status, times int
		retryAfter    string
		took          time.Duration
		want          string
	}{
		"seconds":       {429, 2, "7", 14 * time.Second, ""},
		"date":          {503, 1, "Sat, 01 Jan 2000 00:00:20 GMT", 20 * time.Second, ""},
		"no header":     {429, 1, "", defaultWait, ""},
		"always busy":   {429, 99, "5", 15 * time.Second, "busy (status 429); try again in 5s"},
		"too long":      {429, 1, "3600", 0, "try again in 1h"},
		"caller's time": {429, 99, "60", 100 * time.Second, "deadline exceeded"},
		"no answer":     {hang, 1, "", 30 * time.Second, "deadline exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := &http.Client{Transport: inMemory{http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					switch test.times--; {
					case test.times < 0:
						m.KDS().ServeHTTP(w, r)
					case test.status == hang:
						<-r.Context().Done()
					default:
						w.Header().Set("Retry-After", test.retryAfter)
						w.WriteHeader(test.status)
					}
				})}}
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Second)
				defer cancel()
				start := time.Now()
				files, err := Fetch(ctx, client, "http://kds.invalid", attest(m))
				if took := time.Since(start); took != test.took {
					t.Errorf("took %s, want %s", took, test.took)
				}
				if test.want == "" {
					wantSufficient(t, m, files)
				} else {
					wantError(t, files, err, test.want)
				}
				if errors.Is(err, context.DeadlineExceeded) != (test.want == "deadline exceeded") {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestGenuineSamples(t *testing.T) {
	for _, test := range []struct{ name, certificate, chain, want string }{
		{"google_milan", "der", "milan", "/vcek/v1/Milan/3ac3fe21e13fb0990eb28a802e3fb6a29483a6b0753590c951bdd3b8e53786184ca39e359669a2b76a1936776b564ea464cdce40c05f63c9b610c5068b006b5d?blSPL=2&snpSPL=5&teeSPL=0&ucodeSPL=68"},
		{"microsoft_turin", "pem", "turin", "/vcek/v1/Turin/59790fb1c39f35c1?blSPL=1&fmcSPL=1&snpSPL=4&teeSPL=1&ucodeSPL=81"},
	} {
		read := func(name string) []byte { return testkit.ReadData(t, "evidence", "sev-snp", name) }
		leaf := read(test.name + ".cert." + test.certificate)
		if block, _ := pem.Decode(leaf); block != nil {
			leaf = block.Bytes
		}
		// The samples have no revocation list, so the fetch must get exactly that far.
		handler := answering(http.NotFoundHandler(), test.want[:28], http.StatusOK, leaf)
		handler = answering(handler, "cert_chain", http.StatusOK, read("roots/"+test.chain+"_vcek_chain.pem"))
		files, asked, err := fetch(t, handler, read(test.name+".report.bin"))
		wantError(t, files, err, "revocation list")
		if asked[0] != test.want {
			t.Errorf("asked for %s, want %s", asked[0], test.want)
		}
	}
}

// What is read from a report goes into addresses and file names, and its table is read again here.
func FuzzReport(f *testing.F) {
	extended := *milan()
	extended.Extended = true
	for _, m := range []*snptest.Machine{oldGenoa(), milan(), &extended} {
		f.Add(attest(m))
	}
	plain := regexp.MustCompile(`^(vcek|vlek) ([0-9a-f]{16}|[0-9a-f]{128})? (Milan|Genoa|Turin)$`)
	f.Fuzz(func(t *testing.T, document []byte) {
		r, err := readReport(document)
		if err != nil {
			return
		}
		for _, product := range r.products {
			if words := r.key + " " + r.chip + " " + product; !plain.MatchString(words) {
				t.Errorf("would ask for %q", words)
			}
		}
		if leaf, _, err := r.enclosedLeaf(); err == nil && !bytes.Contains(r.table, leaf.Raw) {
			t.Error("the certificate is not from the table")
		}
	})
}
