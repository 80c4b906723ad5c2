package watch

import (
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/client"
	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/internal/prompts"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	defaultProbeGap = 5 * time.Minute
	maxProbeTargets = 64
)

// A ProbeTarget is one endpoint of one service. The monitor fills in the policy and the folder.
type ProbeTarget struct {
	probe.Options
	// Every is the mean time between probes.
	Every time.Duration
}

// loadProbes reads the "probes" block of a log. docs/probes.md lists its keys.
func loadProbes(list yamlfile.Value, p *policy.Policy) (targets []ProbeTarget) {
	for _, v := range list.List() {
		t := loadProbeTarget(v, p)
		switch {
		case v.Err() != nil:
			return nil
		case len(targets) == maxProbeTargets:
			v.Fail("lists more than the limit of %d", maxProbeTargets)
		case slices.ContainsFunc(targets, func(o ProbeTarget) bool { return o.id() == t.id() }):
			v.Fail("repeats the service %q at %s; keep one", t.Service, t.URL)
		}
		targets = append(targets, t)
	}
	return targets
}

func loadProbeTarget(v yamlfile.Value, p *policy.Policy) (t ProbeTarget) {
	v.Keys("url", "prompts", "service", "every", "model", "apis", "max_tokens", "api_key_file", "api_key_env", "ca_file", "safeguards", "request_timeout")
	t.Every = v.Get("every").Duration(defaultProbeGap, Shortest, Longest)
	t.Timeout = v.Get("request_timeout").Duration(probe.DefaultTimeout, Shortest, Longest)
	t.MaxTokens = int(v.Get("max_tokens").Uint(probe.DefaultMaxTokens, 1, probe.MostTokens))
	if t.Service = v.Get("service").Text(); t.Service == "" && len(p.Services) == 1 {
		t.Service = p.Services[0].Name
	} else if p.Service(t.Service) == nil {
		v.Get("service").Fail("must name one of the policy's %d services", len(p.Services))
	}
	for _, model := range v.Get("model").List() {
		model.Check(entry.CheckName(model.Text()))
		t.Models = append(t.Models, model.Text())
	}
	for _, name := range v.Subset("apis", chat.Names()...) {
		t.APIs = append(t.APIs, chat.ForName(name))
	}
	var err error
	t.URL, err = client.ParseURL(v.Need("url").Text())
	v.Get("url").Check(err)
	t.Transport, err = client.Network(v.Get("ca_file").Path())
	v.Get("ca_file").Check(err)
	if v.Has("ca_file") && (v.Need("ca_file").Err() != nil || t.URL.Scheme != "https") {
		v.Get("ca_file").Fail(`needs a "url" that starts with https://`)
	}
	t.Key = loadAPIKey(v)
	t.Prompts, err = prompts.Load(v.Need("prompts").Path())
	v.Get("prompts").Check(err)
	if v.Has("safeguards") {
		t.Screen, err = probe.LoadScreen(v.Need("safeguards").Path())
		v.Get("safeguards").Check(err)
	}
	return t
}

func loadAPIKey(v yamlfile.Value) (key string) {
	var from yamlfile.Value
	var err error
	switch {
	case v.Has("api_key_file") && v.Has("api_key_env"):
		v.Get("api_key_env").Fail(`is set beside "api_key_file"; keep one`)
	case v.Has("api_key_file"):
		from = v.Need("api_key_file")
		key, err = userfile.ReadSecret(from.Path())
	case v.Has("api_key_env"):
		from = v.Need("api_key_env")
		key, err = userfile.SecretVariable(from.Text())
	}
	if err != nil {
		from.Fail("names %w", err)
	}
	return key
}
