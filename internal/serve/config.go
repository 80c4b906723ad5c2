package serve

import (
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

// Config is the configuration file of "rollcall serve". docs/log.md lists its keys.
type Config struct {
	// Dir gets the folders "log", which is public, and "index". With shared storage it gets only the second.
	Dir        string
	Storage    Storage
	Key        *keyfile.Key
	Policy     *policy.Log
	HTTP, GRPC string
	// PublicIngest is the address that verifiers are told to submit to, or "" for the gRPC port on the log's host.
	PublicIngest string
	// Interval and Refresh are zero for the log's defaults.
	Interval, Refresh time.Duration
	Providers         map[string][]entry.PublicKey
	Verifiers         []entry.PublicKey
	// RetiredEnrolmentKeys may no longer sign enrolments or blobs.
	RetiredEnrolmentKeys []entry.PublicKey
	// SecondKey is nil unless the log is changing its key.
	SecondKey note.Signer
}

// LoadConfig reads a configuration file, and the key and log policy that it names.
func LoadConfig(path string) (*Config, error) {
	doc, err := yamlfile.Load(path, "second_key", "retired_enrolment_keys",
		"dir", "key", "log_policy", "http", "grpc", "public_ingest", "checkpoint_interval", "idle_interval", "services", "verifiers", "storage")
	if err != nil {
		return nil, err
	}
	c := &Config{
		Dir:       doc.Need("dir").Path(),
		HTTP:      doc.Get("http").Address("127.0.0.1:8080"),
		GRPC:      doc.Get("grpc").Address("127.0.0.1:8081"),
		Interval:  doc.Get("checkpoint_interval").Duration(0, 10*time.Millisecond, time.Minute),
		Refresh:   doc.Get("idle_interval").Duration(0, time.Second, 10*time.Minute),
		Providers: map[string][]entry.PublicKey{},
		Verifiers: keys(doc.Need("verifiers")),
	}
	c.Storage = loadStorage(doc)
	if public := doc.Get("public_ingest"); public.Present() {
		c.PublicIngest = public.Address("")
		public.Check(about.CheckIngest(c.PublicIngest))
	}
	for _, service := range doc.Need("services").List() {
		name := service.Keys("name", "providers").Need("name")
		name.Check(entry.CheckName(name.Text()))
		if c.Providers[name.Text()] != nil {
			name.Fail("repeats the service %q; merge the two", name.Text())
		}
		c.Providers[name.Text()] = keys(service.Need("providers"))
	}
	if file := doc.Need("key"); doc.Err() == nil {
		c.Key, err = keyfile.Load(file.Path())
		file.Check(err)
	}
	if file := doc.Get("second_key"); file.Present() && doc.Err() == nil {
		second, err := keyfile.Load(file.Path())
		if file.Check(err); err == nil {
			c.SecondKey = second.Signer
		}
	}
	c.RetiredEnrolmentKeys = keys(doc.Get("retired_enrolment_keys"))
	if file := doc.Need("log_policy"); doc.Err() == nil {
		if c.Policy, err = policy.LoadLog(file.Path()); err == nil {
			_, err = c.Policy.Origin()
		}
		file.Check(err)
	}
	return c, doc.Err()
}

func keys(list yamlfile.Value) (out []entry.PublicKey) {
	for _, v := range list.List() {
		key, err := policy.ParseKey(v.Text())
		v.Check(err)
		out = append(out, key)
	}
	return out
}
