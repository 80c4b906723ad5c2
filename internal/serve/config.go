package serve

import (
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/secure"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

// Config is the configuration file of "rollcall serve". docs/log.md lists its keys.
type Config struct {
	// Dir gets the folders "log", which is public, and "index". With shared storage it gets only the second.
	Dir     string
	Storage Storage
	Key     *keyfile.Key
	Policy  *policy.Log
	// Admin may be "". Access holds for all three, but its ClientCA for GRPC alone.
	HTTP, GRPC, Admin string
	Access            secure.Settings
	// The rates are in bytes a second, or 0 for any. Connections is for each address, or 0 for the default.
	ServiceRate, VerifierRate, Connections int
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
	doc, err := yamlfile.Load(path, "dir", "key", "log_policy", "http", "grpc", "public_ingest", "checkpoint_interval", "idle_interval", "services", "verifiers", "storage",
		"second_key", "retired_enrolment_keys", "admin", "tls", "client_ca", "allow_plaintext", "limits")
	if err != nil {
		return nil, err
	}
	c := &Config{
		Dir:       doc.Need("dir").Path(),
		Interval:  doc.Get("checkpoint_interval").Duration(0, 10*time.Millisecond, time.Minute),
		Refresh:   doc.Get("idle_interval").Duration(0, time.Second, 10*time.Minute),
		Providers: map[string][]entry.PublicKey{},
		Verifiers: keys(doc.Need("verifiers")),
	}
	c.Storage = loadStorage(doc)
	c.loadAccess(doc)
	if public := doc.Get("public_ingest"); public.Present() {
		c.PublicIngest = public.Text()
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
		if file.Check(err); err == nil && second.VerifierKey == c.Key.VerifierKey {
			file.Fail(`is the same key as "key"; name the other one or, if the change of key is over, remove this line`)
		} else if err == nil {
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

func (c *Config) loadAccess(doc yamlfile.Value) {
	c.Access = secure.Load(doc)
	c.HTTP, c.GRPC = c.Access.Address(doc.Get("http"), "127.0.0.1:8080"), c.Access.Address(doc.Get("grpc"), "127.0.0.1:8081")
	if doc.Has("admin") {
		c.Admin = c.Access.Address(doc.Need("admin"), "")
	}
	if doc.Has("client_ca") {
		file := doc.Need("client_ca")
		if c.Access.ClientCA = file.Path(); !doc.Has("tls") {
			file.Fail(`needs "tls", with the log's own certificate and key`)
		}
		_, err := userfile.ReadRoots(c.Access.ClientCA)
		file.Check(err)
	}
	limits := doc.Get("limits").Keys("service_bytes_per_second", "verifier_bytes_per_second", "connections_per_address")
	c.ServiceRate = int(limits.Get("service_bytes_per_second").Uint(0, 1<<10, 1<<30))
	c.VerifierRate = int(limits.Get("verifier_bytes_per_second").Uint(64<<10, 1<<10, 1<<30))
	c.Connections = int(limits.Get("connections_per_address").Uint(defaultConnections, 1, 1<<20))
}

func keys(list yamlfile.Value) (out []entry.PublicKey) {
	for _, v := range list.List() {
		key, err := policy.ParseKey(v.Text())
		v.Check(err)
		out = append(out, key)
	}
	return out
}
