package guard

import (
	"cmp"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/proxy"
	"github.com/rollcall-log/rollcall/guard/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

const day = 24 * time.Hour

// A Config is a guard's configuration file. Its exported fields say where things are, and are not declared.
// All that decides what the guard checks is declared, and cannot be changed after loading.
type Config struct {
	// Listen is HOST:PORT or vsock:PORT.
	Listen string
	// Ingest is HOST:PORT or vsock:CID:PORT. So is UpstreamVia, unless it is empty. It is what to dial in place of
	// the upstream's host.
	Ingest, UpstreamVia string
	// TEE names the platform that the guard runs on.
	TEE string
	// DeclarationFile is where "rollcall declare" leaves the [Declared] for the guard.
	DeclarationFile string
	// Collateral names the folder of the vendor's files that go with each enrolment. It may be empty.
	Collateral string

	operation
	files files
	named namedFiles
	// bundled, if set, stands in for the Collateral folder.
	bundled      *collateral
	upstream     *url.URL
	log          *policy.Log
	origin       string
	enrolmentKey *keyfile.Key
	// declaration lacks only its serial, expiry and configuration, which is proxy and gpuHelper in JSON.
	declaration entry.Declaration
	proxy       proxy.Config
	gpuHelper   string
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
		"upstream", "model", "safeguards", "window", "longest_request", "answer_interval", "lifetime", "strict",
		"hide_configuration", "max_request_bytes", "max_response_bytes", "receipt_retention", "max_receipts",
		"collateral", "gpu_helper", "wait_for_approval", "upstream_via"}, operationKeys)...)
	if err != nil {
		return nil, err
	}
	c := &Config{
		Listen:      cmp.Or(address(doc.Get("listen"), socket.CheckListen), "127.0.0.1:8000"),
		Ingest:      address(doc.Need("ingest"), socket.CheckDial),
		UpstreamVia: address(doc.Get("upstream_via"), socket.CheckDial),
		TEE:         doc.Need("tee").OneOf("simulated", "nitro", "sev-snp", "tdx"),
		Collateral:  doc.Get("collateral").Path(),
		files:       files{doc.Need("log_policy").Path(), doc.Need("enrolment_key").Path(), doc.Need("declaration").Path()},
		named:       named,
		upstream:    upstreamURL(doc.Need("upstream")),
		gpuHelper:   doc.Get("gpu_helper").Text(),
		declaration: entry.Declaration{
			Service:        name(doc.Need("service")),
			Window:         uint32(doc.Get("window").Uint(1024, 1, math.MaxUint32)),
			LongestRequest: whole(doc.Get("longest_request"), time.Millisecond, 2*time.Minute, 10*time.Millisecond, day),
			AnswerInterval: whole(doc.Get("answer_interval"), time.Millisecond, 5*time.Second, 10*time.Millisecond, day),
			Lifetime:       whole(doc.Get("lifetime"), time.Millisecond, day, 5*time.Minute, 30*day),
			Strict:         doc.Get("strict").Bool(),
			ConfigHidden:   doc.Get("hide_configuration").Bool(),
			Models:         []entry.Component{{Name: name(doc.Need("model").Keys("name").Need("name")), Binding: entry.Asserted}},
		},
		proxy: proxy.Config{
			Routes:           []string{proxy.RouteChat},
			StreamMode:       proxy.StreamHold,
			MaxRequestBytes:  int(doc.Get("max_request_bytes").Uint(4<<20, 1, 32<<20)),
			MaxResponseBytes: int(doc.Get("max_response_bytes").Uint(16<<20, 1, 32<<20)),
			ReceiptSeconds:   int(whole(doc.Get("receipt_retention"), time.Second, 10*time.Minute, time.Second, day).Seconds()),
			MaxReceipts:      int(doc.Get("max_receipts").Uint(100_000, 1, 10_000_000)),
		},
	}
	c.files = *cmp.Or(given, &c.files)
	c.DeclarationFile = c.files.declaration
	c.loadOperation(doc)
	c.loadSafeguards(doc.Need("safeguards"))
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

func (c *Config) loadSafeguards(list yamlfile.Value) {
	for _, v := range list.List() {
		v.Keys("name", "type", "action", "deny")
		s := safeguard.Config{Name: name(v.Need("name")), Type: v.Need("type").OneOf("rules"), Action: v.Get("action").OneOf("block", "flag")}
		for _, rule := range v.Need("deny").List() {
			s.Deny = append(s.Deny, denyRule(rule))
		}
		if slices.ContainsFunc(c.proxy.Safeguards, func(o safeguard.Config) bool { return o.Name == s.Name }) {
			v.Get("name").Fail("repeats the safeguard %q; give each its own name", s.Name)
		}
		_, err := safeguard.New(s)
		v.Check(err)
		c.proxy.Safeguards = append(c.proxy.Safeguards, s)
		c.declaration.Safeguards = append(c.declaration.Safeguards, entry.Component{Name: s.Name, Binding: entry.Measured})
	}
	list.Check(c.proxy.Check())
}

// denyRule also refuses what YAML makes of two common spellings: they compile, and silently match next to nothing.
func denyRule(v yamlfile.Value) string {
	rule := v.Text()
	switch {
	case strings.ContainsAny(rule, "\b\u2029"):
		v.Fail(`has \b or \P in double quotes, where YAML turns it into another character; put the rule in single quotes`)
	case strings.HasSuffix(rule, "\n"):
		v.Fail(`has a rule that ends in a line break; start its block with "|-", or write \n in single quotes`)
	}
	_, err := regexp.Compile(rule)
	v.Check(err)
	return rule
}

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

// whole refuses a duration that a declaration would have to round.
func whole(v yamlfile.Value, unit, fallback, least, most time.Duration) time.Duration {
	d := v.Duration(fallback, least, most)
	if d%unit != 0 {
		v.Fail("is %v; use a multiple of %v", d, unit)
	}
	return d
}

var endsInV1 = regexp.MustCompile(`/v1/*$`)

func upstreamURL(v yamlfile.Value) *url.URL {
	u, err := url.Parse(v.Text())
	switch {
	case socket.IsVsock(v.Text()):
		v.Fail(`must be a URL, such as http://localhost; put the vsock address under "upstream_via"`)
	case err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") || u.User != nil || u.RawQuery != "" || u.Fragment != "":
		v.Fail("must be a base URL without credentials or a query, such as http://127.0.0.1:8080")
	case endsInV1.MatchString(u.Path):
		v.Fail("must be the base URL without /v1, which the guard adds")
	}
	return u
}
