package guard

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/proxy"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	day             = 24 * time.Hour
	maxOpenRequests = 1_000_000
)

// A Config is a guard's configuration file. Its exported fields say where things are, and are not declared.
// All that decides what the guard checks is declared, and cannot be changed after loading.
type Config struct {
	// Listen is HOST:PORT or vsock:PORT.
	Listen string
	// Ingest has the log's front ends, with commas between them. Each is HOST:PORT or vsock:CID:PORT, after tls:// if
	// it speaks TLS.
	Ingest string
	// TEE names the platform that the guard runs on.
	TEE string
	// DeclarationFile is where "rollcall declare" leaves the [Declared] for the guard.
	DeclarationFile string
	// Collateral names the folder of the vendor's files that go with each enrolment. It may be empty.
	Collateral string

	operation
	path  string
	files files
	named namedFiles
	// bundled, if set, stands in for the Collateral folder.
	bundled      *collateral
	log          *policy.Log
	origin       string
	enrolmentKey *keyfile.Key

	models            []*model
	upstream          server // of every asserted one of models
	upstreamKeyHeader string
	// safeguards has the servers of those that ask one, by name.
	safeguards      map[string]server
	classifier      server
	maxOpenRequests int

	// declaration lacks only its serial, expiry and configuration: see [Config.effective].
	declaration      entry.Declaration
	proxy            proxy.Config
	classifierRemote safeguard.Remote
	gpuHelper        string
	// agent is nil if the guard runs no tasks.
	agent *agentConfig
}

// files has the paths of what a configuration names.
type files struct{ logPolicy, enrolmentKey, declaration string }

// LoadConfig reads a configuration file and the key and log policy that it names. docs/guard.md lists its keys.
func LoadConfig(path string) (*Config, error) {
	text, err := userfile.ReadText(path, yamlfile.MaxSize)
	if err != nil {
		return nil, err
	}
	return parseConfig(path, text, nil, namedFiles{contents: map[string][]byte{}})
}

// parseConfig reads the given files, if there are any, in place of those that the text names.
func parseConfig(path string, text []byte, given *files, named namedFiles) (*Config, error) {
	doc, err := yamlfile.Parse(path, text, slices.Concat([]string{"service", "log_policy", "enrolment_key", "declaration", "ingest", "listen", "tee",
		"model", "safeguards", "window", "longest_request", "answer_interval", "lifetime", "strict",
		"hide_configuration", "max_request_bytes", "max_response_bytes", "receipt_retention", "max_receipts",
		"collateral", "gpu_helper", "wait_for_approval", "apis", "streaming", "hold_back", "span", "unchecked",
		"max_open_requests", "evaluations", "monitoring", "agent"}, upstreamKeys, operationKeys)...)
	if err != nil {
		return nil, err
	}
	c := &Config{
		Listen:     cmp.Or(address(doc.Get("listen"), socket.CheckListen), "127.0.0.1:8000"),
		Ingest:     doc.Need("ingest").Ingest(doc.Get("ingest_tls"), func(v yamlfile.Value) string { return address(v, socket.CheckDial) }),
		TEE:        doc.Need("tee").OneOf("simulated", "nitro", "sev-snp", "tdx"),
		Collateral: doc.Get("collateral").Path(),
		files:      files{doc.Need("log_policy").Path(), doc.Need("enrolment_key").Path(), doc.Need("declaration").Path()},
		path:       path,
		named:      named,
		gpuHelper:  doc.Get("gpu_helper").Text(),
		declaration: entry.Declaration{
			Service:        name(doc.Need("service")),
			Window:         uint32(doc.Get("window").Uint(1024, 1, math.MaxUint32)),
			LongestRequest: doc.Get("longest_request").WholeDuration(time.Millisecond, 2*time.Minute, 10*time.Millisecond, day),
			AnswerInterval: doc.Get("answer_interval").WholeDuration(time.Millisecond, 5*time.Second, 10*time.Millisecond, day),
			Lifetime:       doc.Get("lifetime").WholeDuration(time.Millisecond, day, 5*time.Minute, 30*day),
			Strict:         doc.Get("strict").Bool(),
			ConfigHidden:   doc.Get("hide_configuration").Bool(),
		},
		proxy: proxy.Config{
			APIs:             doc.Subset("apis", chat.Names()...),
			MaxRequestBytes:  int(doc.Get("max_request_bytes").Uint(4<<20, 1, proxy.MaxBodyBytes)),
			MaxResponseBytes: int(doc.Get("max_response_bytes").Uint(16<<20, 1, proxy.MaxBodyBytes)),
			ReceiptSeconds:   int(doc.Get("receipt_retention").WholeDuration(time.Second, 10*time.Minute, time.Second, proxy.MaxReceiptSeconds*time.Second).Seconds()),
			MaxReceipts:      int(doc.Get("max_receipts").Uint(100_000, 1, proxy.MaxReceipts)),
		},
	}
	c.files = *cmp.Or(given, &c.files)
	c.DeclarationFile = c.files.declaration
	c.loadOperation(doc)
	c.loadAccess(doc)
	c.maxOpenRequests = int(doc.Get("max_open_requests").Uint(min(max(1024, uint64(c.declaration.Window)), maxOpenRequests), 1, maxOpenRequests))
	c.declaration.Unchecked = doc.Get("unchecked").SomeOf(chat.Kinds...)
	c.loadModels(doc)
	c.loadStreaming(doc)
	c.loadSafeguards(doc.Need("safeguards"))
	c.loadEvaluations(doc.Get("evaluations"))
	if doc.Has("monitoring") {
		c.loadMonitoring(doc.Need("monitoring"))
	}
	if doc.Has("agent") {
		c.loadAgent(doc.Need("agent"))
	}
	if helper := doc.Get("gpu_helper"); helper.Present() && !helperName.MatchString(c.gpuHelper) {
		helper.Fail("must be the bare name of a program in the enclave's helper folder: lowercase letters, digits, - and _")
	}
	if c.TEE == "tdx" {
		doc.Need("collateral") // Without it every enrolment would be found unapproved.
	}
	for _, v := range doc.Get("wait_for_approval").List() {
		key, err := policy.ParseKey(v.Text())
		v.Check(err)
		c.declaration.Approvers = append(c.declaration.Approvers, key)
	}
	if file := doc.Need("log_policy"); doc.Err() == nil {
		if c.log, err = policy.LoadLog(c.files.logPolicy); err == nil {
			c.origin, err = c.log.Origin()
		}
		file.Check(err)
	}
	if file := doc.Need("enrolment_key"); doc.Err() == nil {
		c.enrolmentKey, err = keyfile.Load(c.files.enrolmentKey)
		file.Check(err)
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	c.declaration.LogPolicy, c.declaration.EnrolmentKey = c.log.Marshal(), entry.PublicKeyOf(c.enrolmentKey.Private)
	return c, nil
}

// Log returns the log key and witness quorum that the configuration declares.
func (c *Config) Log() *policy.Log { return c.log }

func address(v yamlfile.Value, check func(string) error) string {
	if v.Present() {
		v.Check(check(v.Text()))
	}
	return v.Text()
}

func name(v yamlfile.Value) string {
	v.Check(entry.CheckName(v.Text()))
	return v.Text()
}

func refuseKeys(v yamlfile.Value, why string, keys ...string) {
	for _, key := range keys {
		if v.Has(key) {
			v.Get(key).Fail("%s", why)
		}
	}
}
