package limits

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/anchor"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/collateral/folder"
	"github.com/rollcall-log/rollcall/internal/evidencefile"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/manifest"
	"github.com/rollcall-log/rollcall/internal/prompts"
	"github.com/rollcall-log/rollcall/internal/report"
	"github.com/rollcall-log/rollcall/internal/statement"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

func parsing[T any](parse func([]byte) (T, error)) func(string) error {
	return func(text string) error { return second(parse([]byte(text))) }
}

func loading[T any](load func(string) (T, error)) func(string) error {
	return func(text string) error { return second(load(save("dev/file", text))) }
}

func reread[T any](marshal func() ([]byte, error), parse func([]byte) (T, error)) error {
	data, err := marshal()
	if err != nil {
		return err
	}
	return second(parse(data))
}

var key = testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))

func inPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func publicKeyPEM() string {
	return inPEM("PUBLIC KEY", testkit.Must(x509.MarshalPKIXPublicKey(key.Public())))
}

func TestFileSizes(t *testing.T) {
	inStoredFiles(t)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	for _, c := range []struct {
		name  string
		limit int
		valid string
		open  func(text string) error
	}{
		{"key", 4 * kib, read("dev/keys/log.key"), loading(keyfile.Load)},
		{"secret", 16 * kib, "sk-1", loading(userfile.ReadSecret)},
		{"roots", 4 * mib, inPEM("CERTIFICATE", testkit.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))), loading(userfile.ReadRoots)},
		{"keys of Rekor", 64 * kib, publicKeyPEM(), loading(anchor.LoadKeys)},
		{"policy", mib, read("dev/policy.yaml"), loading(policy.Load)},
		{"declaration", 256 * kib, read("dev/guard.declaration"), loading(guard.LoadDeclared)},
		{"description", mib, read("dev/log/rollcall.json"), parsing(about.Parse)},
		{"catalogue", 256 * kib, read("catalogue.yaml"), loading(catalogue.Load)},
		{"manifest", 2 * mib, read("statements/model.manifest"), loading(manifest.Load)},
		{"evaluation", 16 * kib, read("statements/evaluation"), parsing(statement.ParseEvaluation)},
		{"plan", 256 * kib, read("statements/plan"), parsing(statement.ParsePlan)},
		{"exhibit", 32 * mib, read("exhibits/equivocation.exhibit.json"), parsing(exhibit.Parse)},
		{"saved receipt", 48 * mib, read("user/plain.headers"), parsing(verify.ReadReceipt)},
		{"prompts", 16 * mib, "Hello\n", loading(prompts.Load)},
		{"shared configuration", 4 * mib, string(testkit.Must(report.Share(entry.Hash{1}, entry.Hash{2}, []byte("{}")))), loading(report.LoadShared)},
		{"probes", 4 * mib, read("probes.json"), func(text string) error { return second(report.LoadProbes(save("file", text), "chat.example")) }},
		{"collateral", mib, "a", func(text string) error { return second(evidencefile.Collateral(save("file", text))) }},
	} {
		holds(t, c.name, c.limit, fmt.Sprint(c.limit), func(n int) error { return c.open(padded(c.valid, n)) })
	}
}

func TestTheLargestProofAndTaskFile(t *testing.T) {
	inStoredFiles(t)
	// One buffer serves all four, since each is large.
	buffer := bytes.Repeat([]byte(" "), 256*mib+1)
	for file, parse := range map[string]func([]byte) error{
		"user/plain.proof.json": func(data []byte) error { return second(entry.ParseProof(data)) },
		"user/task.json":        func(data []byte) error { return second(entry.ParseTaskFile(data)) },
	} {
		size := copy(buffer, read(file))
		holds(t, file, 256*mib, "limit", func(n int) error { return parse(buffer[:n]) })
		copy(buffer, padded("", size))
	}
}

func TestCountsInFiles(t *testing.T) {
	inStoredFiles(t)
	proof := testkit.Must(entry.ParseProof([]byte(read("user/plain.proof.json"))))
	holds(t, "blobs in a proof", 128, "128 blobs", func(n int) error {
		p := *proof
		p.Blobs = slices.Repeat([]*entry.Inclusion{p.Batch}, n)
		return reread(p.Marshal, entry.ParseProof)
	})
	holds(t, "approvals in a proof", 64, "64 approvals", func(n int) error {
		p := *proof
		p.Approvals = slices.Repeat([]*entry.Inclusion{p.Batch}, n)
		return reread(p.Marshal, entry.ParseProof)
	})

	task := testkit.Must(entry.ParseTaskFile([]byte(read("user/task.json"))))
	holds(t, "nodes in a task", 4096, "4096", func(n int) error {
		task.Nodes = slices.Repeat([]entry.TaskNode{{Receipt: task.Nodes[1].Receipt}}, n)
		return reread(task.Marshal, entry.ParseTaskFile)
	})
	holds(t, "entries in an exhibit", 16_384, "16384 entries", func(n int) error {
		x := testkit.Must(exhibit.Parse([]byte(read("exhibits/equivocation.exhibit.json"))))
		x.Entries = make([]exhibit.Leaf, n)
		for i := range x.Entries {
			x.Entries[i].Index = uint64(i)
		}
		return reread(x.Marshal, exhibit.Parse)
	})
	holds(t, "prefixes in an exhibit", 16, "16 prefixes", func(n int) error {
		x := testkit.Must(exhibit.Parse([]byte(read("exhibits/equivocation.exhibit.json"))))
		x.Prefixes = make([]exhibit.Prefix, n)
		return reread(x.Marshal, exhibit.Parse)
	})
	holds(t, "name in a manifest", 1024, "1024", func(n int) error {
		m := &manifest.Manifest{Name: "m", Files: []manifest.File{{Name: letters(n)}}}
		return reread(m.Marshal, manifest.Parse)
	})

	trusted, checkpoint := testkit.Must(policy.Load("dev/policy.yaml")), read("dev/log/checkpoint")
	holds(t, "signatures of a checkpoint", 100, "checkpoint", func(n int) error {
		stranger := "— stranger.example " + letters(92) + "\n"
		return second(trusted.Open([]byte(checkpoint + strings.Repeat(stranger, n-strings.Count(checkpoint, "\n— ")))))
	})

	// Each call adds to the folder that the one before it filled.
	filled := func(dir string, n int) string {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			panic(err)
		}
		for i := range n {
			if file := fmt.Sprintf("%s/%d.der", dir, i); second(os.Stat(file)) != nil {
				save(file, fmt.Sprint(i))
			}
		}
		return dir
	}
	holds(t, "files of a model", 4096, "4096", func(n int) error { return second(manifest.Make(t.Context(), filled("model", n), manifest.Options{})) })
	holds(t, "collateral files to explain", 256, "256", func(n int) error { return second(evidencefile.Collateral(filled("explained", n))) })
	holds(t, "collateral files of a guard", 64, "64", func(n int) error {
		_, _, err := folder.Read(filled("collateral", n))
		return err
	})
	holds(t, "a guard's collateral file", mib, "limit", func(n int) error {
		save(filled("large", 1)+"/0.der", letters(n))
		_, _, err := folder.Read("large")
		return err
	})
}
