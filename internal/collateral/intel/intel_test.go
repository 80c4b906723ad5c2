package intel

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/evidence/tdx"
	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tdxtest"
)

var now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func attest(t *testing.T, m *tdxtest.Machine) []byte {
	t.Helper()
	quote, err := m.Attest(entry.Hash{1})
	if err != nil {
		t.Fatal(err)
	}
	return quote
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// except lets handler answer the route that ends in suffix.
func except(pcs http.Handler, suffix string, handler http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, suffix) {
			handler(w, r)
		} else {
			pcs.ServeHTTP(w, r)
		}
	})
}

func fetchAndVerify(t *testing.T, base string, quote []byte, at time.Time, roots ...entry.Hash) map[string][]byte {
	t.Helper()
	files, err := Fetch(t.Context(), nil, base, quote)
	if err != nil {
		t.Fatal(err)
	}
	c, err := tdx.Verify(quote, claims.Options{Collateral: slices.Collect(maps.Values(files)), From: at, Until: at, TestRoots: roots})
	if err != nil || c.Problems != nil || c.Firmware.Status != "UpToDate" {
		t.Fatalf("verifying with what was fetched: %v, %+v", err, c)
	}
	return files
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestFetch(t *testing.T) {
	for _, ca := range []string{"platform", "processor"} {
		m := tdxtest.New(nil, now)
		m.ProcessorCA = ca == "processor"
		signed := m.Collateral()
		want := map[string][]byte{
			"intel-tcb-info-b0c06f000000.json": signed[0], "intel-tcb-info-b0c06f000000-chain.pem": signed[2],
			"intel-qe-identity.json": signed[1], "intel-qe-identity-chain.pem": signed[2],
			"intel-pck-" + ca + "-crl.der": signed[3], "intel-root-crl.der": signed[4],
		}
		plain, prefixed := serve(t, m.PCS()), serve(t, http.StripPrefix("/cache", m.PCS()))+"/cache"
		for _, base := range []string{plain, plain + "/", plain + "/sgx/certification/v4/", plain + "/tdx/certification/v4", prefixed} {
			if files := fetchAndVerify(t, base, attest(t, m), now, m.Root()); !maps.EqualFunc(files, want, bytes.Equal) {
				t.Errorf("from %s: files %q are not those served", base, slices.Sorted(maps.Keys(files)))
			}
		}
	}
}

// The server answers as a cache does, with Intel's genuine documents.
func TestFetchGenuineCollateral(t *testing.T) {
	read := func(name string) []byte {
		data, err := os.ReadFile(testkit.Data(t, "evidence", "tdx", name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var bundle map[string]string
	if err := json.Unmarshal(read("phala.collateral.json"), &bundle); err != nil {
		t.Fatal(err)
	}
	base := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.RequestURI {
		case "/tdx/certification/v4/tcb?fmspc=b0c06f000000":
			w.Header().Set("TCB-Info-Issuer-Chain", url.PathEscape(bundle["tcb_info_issuer_chain"]))
			fmt.Fprintf(w, `{"tcbInfo":%s,"signature":%q}`, bundle["tcb_info"], bundle["tcb_info_signature"])
		case "/tdx/certification/v4/qe/identity":
			w.Header().Set("SGX-Enclave-Identity-Issuer-Chain", url.QueryEscape(bundle["qe_identity_issuer_chain"]))
			fmt.Fprintf(w, `{"enclaveIdentity":%s,"signature":%q}`, bundle["qe_identity"], bundle["qe_identity_signature"])
		case "/sgx/certification/v4/pckcrl?ca=platform&encoding=der":
			fmt.Fprint(w, bundle["pck_crl"])
		case "/sgx/certification/v4/rootcacrl":
			fmt.Fprintln(w, bundle["root_ca_crl"])
		default:
			http.NotFound(w, r)
		}
	}))
	files := fetchAndVerify(t, base, read("phala.quote.bin"), time.Date(2025, 7, 1, 0, 0, 0, 0, time.UTC))
	if hex.EncodeToString(files["intel-root-crl.der"]) != bundle["root_ca_crl"] {
		t.Error("the root's list is not kept as DER")
	}
}

func TestCRLInPEM(t *testing.T) {
	m := tdxtest.New(nil, now)
	base := serve(t, except(m.PCS(), "/pckcrl", func(w http.ResponseWriter, r *http.Request) {
		r.URL.RawQuery = "ca=platform"
		m.PCS().ServeHTTP(w, r)
	}))
	if files := fetchAndVerify(t, base, attest(t, m), now, m.Root()); !bytes.Equal(files["intel-pck-platform-crl.der"], m.Collateral()[3]) {
		t.Error("the list is not kept as DER")
	}
}

func TestAddresses(t *testing.T) {
	for baseURL, want := range map[string]string{
		DefaultURL:                            intelRootCRL,
		DefaultURL + "/sgx/certification/v4/": intelRootCRL,
		"https://localhost:8081":              "https://localhost:8081/sgx/certification/v4/rootcacrl",
		DefaultURL + ".example":               DefaultURL + ".example/sgx/certification/v4/rootcacrl",
	} {
		if base, err := parseBase(baseURL); err != nil || rootCRLAddress(base) != want {
			t.Errorf("%s: got %q, %v, want %s", baseURL, rootCRLAddress(base), err, want)
		}
	}
	for _, baseURL := range []string{"", "localhost:8081", "file:///tmp", "https://", "https://me:secret@localhost", "http://localhost?a", "http://localhost#a"} {
		_, err := parseBase(baseURL)
		failsWith(t, err, "must be an http or https URL")
	}
}

func TestBadAnswers(t *testing.T) {
	m := tdxtest.New(nil, now)
	quote, tcbInfo := attest(t, m), m.Collateral()[0]
	answer := func(status int, chain string, body []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("TCB-Info-Issuer-Chain", chain)
			w.WriteHeader(status)
			_, _ = w.Write(body)
		}
	}
	other := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request reached another server") }))
	for _, test := range []struct {
		route   string
		handler http.HandlerFunc
		want    string
	}{
		{"/tcb", answer(404, "", nil), "knows this platform"},
		{"/identity", answer(500, "", nil), "answered with status 500"},
		{"/tcb", answer(200, "", []byte("<html>")), "is not JSON"},
		{"/identity", answer(200, "", tcbInfo), `is not JSON with "enclaveIdentity"`},
		{"/tcb", answer(200, "", tcbInfo), "is missing"},
		{"/tcb", answer(200, "%zz", tcbInfo), "not a URL-encoded chain"},
		{"/tcb", answer(200, url.PathEscape(string(m.Collateral()[2][:300])), tcbInfo), "holds no certificate"},
		{"/pckcrl", answer(200, "", m.Collateral()[3][:100]), "not a revocation list"},
		{"/rootcacrl", answer(200, "", nil), "not a revocation list"},
		{"/rootcacrl", answer(200, "", make([]byte, unwrap.MaxFileSize+1)), "over the limit"},
		{"/rootcacrl", http.RedirectHandler(other, http.StatusFound).ServeHTTP, "redirect to another host"},
		{"/rootcacrl", http.RedirectHandler("rootcacrl", http.StatusFound).ServeHTTP, "after 3 redirects"},
	} {
		files, err := Fetch(t.Context(), nil, serve(t, except(m.PCS(), test.route, test.handler)), quote)
		failsWith(t, err, test.want)
		if files != nil {
			t.Errorf("%s: got files with the error", test.want)
		}
	}
	if _, err := Fetch(t.Context(), nil, other, []byte("not a quote")); !errors.Is(err, claims.ErrForeign) {
		t.Errorf("got %v for a foreign document", err)
	}
}

// inMemory is a transport without sockets, under which synctest can run the clock.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	m.ServeHTTP(recorder, r.Clone(r.Context()))
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func TestWaiting(t *testing.T) {
	m := tdxtest.New(nil, now)
	quote := attest(t, m)
	for name, test := range map[string]struct {
		status, refusals int
		retryAfter       string
		patience, takes  time.Duration
		want             string
	}{
		"seconds":     {429, 2, "7", time.Hour, 14 * time.Second, ""},
		"date":        {429, 1, "Sat, 01 Jan 2000 00:00:20 GMT", time.Hour, 20 * time.Second, ""},
		"no header":   {503, 3, "", time.Hour, 7 * time.Second, ""},
		"always busy": {429, 99, "5", time.Hour, 15 * time.Second, "try again in 5s"},
		"too long":    {429, 1, "3600", time.Hour, 0, "try again in 1h0m0s"},
		"cancelled":   {429, 1, "30", 3 * time.Second, 3 * time.Second, "cut short"},
		"silent":      {0, 1, "", time.Hour, 30 * time.Second, "deadline exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				handler := except(m.PCS(), "/identity", func(w http.ResponseWriter, r *http.Request) {
					switch test.refusals--; {
					case test.refusals < 0:
						m.PCS().ServeHTTP(w, r)
					case test.status == 0:
						<-r.Context().Done()
					default:
						w.Header().Set("Retry-After", test.retryAfter)
						w.WriteHeader(test.status)
					}
				})
				ctx, cancel := context.WithTimeout(t.Context(), test.patience)
				defer cancel()
				start := time.Now()
				_, err := Fetch(ctx, &http.Client{Transport: inMemory{handler}}, "http://pccs.invalid", quote)
				if test.want != "" {
					failsWith(t, err, test.want)
				} else if err != nil {
					t.Error(err)
				}
				if took := time.Since(start); took != test.takes {
					t.Errorf("took %s, want %s", took, test.takes)
				}
			})
		})
	}
}

func FuzzDecodeChain(f *testing.F) {
	chain := string(tdxtest.New(nil, now).Collateral()[2])
	f.Add(url.PathEscape(chain))
	f.Add(url.QueryEscape(chain))
	f.Fuzz(func(t *testing.T, header string) {
		if chain, err := decodeChain(header); err == nil && !bytes.Contains(chain, []byte("-----BEGIN ")) {
			t.Errorf("accepted %q", chain)
		}
	})
}
