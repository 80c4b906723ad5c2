package safeguard

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// ServerKeys are those of a block that asks a server.
var ServerKeys = []string{"url", "via", "key_file", "model", "timeout", "max_input_bytes"}

var keysOfType = map[string][]string{
	Rules:      {"deny"},
	LlamaGuard: append([]string{"categories"}, ServerKeys...),
	Moderation: append([]string{"thresholds"}, ServerKeys...),
	Hook:       ServerKeys,
}

// Load reads a list of safeguards, in its order. For each that asks a server it calls locate, which reads
// [ServerKeys]: a guard may start the model itself, and a verifier cannot.
func Load(list yamlfile.Value, locate func(yamlfile.Value, Config) Remote) (configs []Config) {
	for _, v := range list.List() {
		name := v.Need("name")
		name.Check(entry.CheckName(name.Text()))
		c := Config{
			Name:   name.Text(),
			Type:   v.Need("type").OneOf(Rules, LlamaGuard, Moderation, Hook),
			Action: v.Get("action").OneOf(Block, Flag),
			On:     v.Subset("on", OnPrompt, OnReply),
		}
		v.Keys(slices.Concat([]string{"name", "type", "action", "on"}, keysOfType[c.Type])...)
		if slices.ContainsFunc(configs, func(o Config) bool { return o.Name == c.Name }) {
			name.Fail("repeats the safeguard %q; give each its own name", c.Name)
		}
		if c.Type == Rules {
			for _, rule := range v.Need("deny").List() {
				c.Deny = append(c.Deny, denyRule(rule))
			}
		} else {
			c.Remote = locate(v, c)
			c.loadCategories(v)
		}
		_, err := New(c, Endpoint{})
		v.Check(err)
		configs = append(configs, c)
	}
	return configs
}

func (c *Config) loadCategories(v yamlfile.Value) {
	for _, list := range v.Get("categories").List() {
		for code := range strings.FieldsFuncSeq(list.Text(), func(c rune) bool { return c == ',' || c == ' ' }) {
			c.Categories = append(c.Categories, strings.ToUpper(code))
		}
	}
	thresholds := v.Get("thresholds")
	for _, category := range thresholds.Names() {
		if c.Thresholds == nil {
			c.Thresholds = map[string]float64{}
		}
		c.Thresholds[category] = thresholds.Need(category).Fraction()
	}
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
	re, err := regexp.Compile(rule)
	if v.Check(err); err == nil && re.MatchString("") && re.MatchString("a") && re.MatchString("-") {
		v.Fail(`has a rule that needs no character to match, and so matches every text; look for a stray "|", "?" or "*"`)
	}
	return rule
}

// LoadRemote reads the limits of a block that asks a server, and leaves the model to the caller.
func LoadRemote(v yamlfile.Value) Remote {
	return Remote{
		TimeoutMS:     int(v.Get("timeout").WholeDuration(time.Millisecond, 10*time.Second, time.Millisecond, time.Hour).Milliseconds()),
		MaxInputBytes: int(v.Get("max_input_bytes").Uint(1<<20, 1, 256<<20)),
	}
}

var endsInV1 = regexp.MustCompile(`/v1/*$`)

// LoadURL reads where a server is: a hook's whole URL, and otherwise a base URL.
func LoadURL(v yamlfile.Value, isHook bool, viaKey string) *url.URL {
	u, err := weburl.Parse(v.Text())
	switch {
	case socket.IsVsock(v.Text()):
		v.Fail(`must be a URL, such as http://localhost; put the vsock address under %q`, viaKey)
	case err != nil:
		v.Fail("must be an http or https URL, such as http://127.0.0.1:8080: %w", err)
	case u.User != nil || u.Fragment != "":
		v.Fail("must be an http or https URL without credentials, such as http://127.0.0.1:8080")
	case !isHook && u.RawQuery != "":
		v.Fail("must be a base URL without a query, such as http://127.0.0.1:8080")
	case !isHook && endsInV1.MatchString(u.Path):
		v.Fail("must be the base URL without /v1, which is added to it")
	}
	return u
}
