package guard

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/proxy"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/statement"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	declaredFormat  = "rollcall-declaration/1"
	maxDeclaredSize = 256 << 10
)

// Declared is a signed declaration as the provider hands it to its guards.
type Declared struct {
	Entry *entry.Entry

	origin string
	// salt opens a hidden configuration. It stays with the provider.
	salt entry.Hash
}

type declaredFile struct {
	Format string     `json:"format"`
	Origin string     `json:"origin"`
	Entry  []byte     `json:"entry"`
	Salt   entry.Hash `json:"salt,omitzero"`
}

// Declare signs the configuration as a declaration.
func (c *Config) Declare(provider ed25519.PrivateKey, serial uint64, expiry time.Time) (*Declared, error) {
	if err := c.verifyPlan(entry.PublicKeyOf(provider)); err != nil {
		return nil, err
	}
	d := &Declared{origin: c.origin}
	body := c.declaration
	body.Serial, body.Expiry = serial, expiry
	var err error
	if body.Config, err = c.effective(); err != nil {
		return nil, err
	}
	if body.ConfigHidden {
		rand.Read(d.salt[:])
		digest := entry.ConfigDigest(d.salt, body.Config)
		body.Config = digest[:]
	}
	if d.Entry, err = entry.Sign(c.origin, &body, provider); err != nil {
		return nil, fmt.Errorf("%w; shorten the rules, or set hide_configuration to log only their digest", err)
	}
	return d, nil
}

func (c *Config) verifyPlan(provider entry.PublicKey) error {
	if c.declaration.Plan == nil {
		return nil
	}
	return c.declaration.Plan.Verify(c.declaration.Service, provider)
}

// effective returns the configuration with every default written out, in RFC 8785 JSON.
func (c *Config) effective() ([]byte, error) {
	e := struct {
		proxy.Config
		GPUHelper       string                   `json:"gpu_helper,omitempty"`
		Models          map[string]declaredModel `json:"models,omitempty"`
		SafeguardModels map[string]declaredModel `json:"safeguard_models,omitempty"`
		Classifier      safeguard.Remote         `json:"classifier,omitzero"`
		ClassifierModel declaredModel            `json:"classifier_model,omitzero"`
		Agent           *declaredAgent           `json:"agent,omitzero"`
	}{Config: c.proxy, GPUHelper: c.gpuHelper, Classifier: c.classifierRemote,
		Models: map[string]declaredModel{}, SafeguardModels: map[string]declaredModel{}}
	add := func(to map[string]declaredModel, name string, m *model) {
		if m != nil && m.declared != (declaredModel{}) {
			to[name] = m.declared
		}
	}
	for _, m := range c.models {
		add(e.Models, m.component.Name, m)
	}
	for name, s := range c.safeguards {
		add(e.SafeguardModels, name, s.model)
	}
	if m := c.classifier.model; m != nil {
		e.ClassifierModel = m.declared
	}
	if c.agent != nil {
		e.Agent = &c.agent.declared
	}
	data, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	value := jsontext.Value(data)
	err = value.Canonicalize()
	return value, err
}

// Save writes the declaration's file, replacing any earlier one.
func (d *Declared) Save(path string) error {
	data, err := json.Marshal(declaredFile{declaredFormat, d.origin, d.Entry.Leaf, d.salt}, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	return durable.WriteFile(path, append(data, '\n'), 0o600)
}

// LoadDeclared reads what [Declared.Save] wrote.
func LoadDeclared(path string) (*Declared, error) {
	text, err := userfile.ReadText(path, maxDeclaredSize)
	if err != nil {
		return nil, err
	}
	return parseDeclared(path, text)
}

func parseDeclared(path string, text []byte) (*Declared, error) {
	var f declaredFile
	if json.Unmarshal(text, &f, json.RejectUnknownMembers(true)) != nil || f.Format != declaredFormat {
		return nil, fmt.Errorf(`%s is not a %s file, as "rollcall declare" writes`, path, declaredFormat)
	}
	e, err := entry.Parse(f.Origin, f.Entry)
	if err == nil {
		err = e.Understood()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if e.Body.Type() != entry.TypeDeclaration {
		return nil, fmt.Errorf("%s holds a %v, not a declaration", path, e.Body.Type())
	}
	return &Declared{Entry: e, origin: f.Origin, salt: f.Salt}, nil
}

// Matches returns nil if d declares exactly this configuration, and otherwise names what differs.
func (c *Config) Matches(d *Declared) error {
	config, err := c.effective()
	if err != nil {
		return err
	}
	ours, theirs := &c.declaration, d.Entry.Body.(*entry.Declaration)
	for _, field := range []struct {
		name string
		same bool
	}{
		{"service", ours.Service == theirs.Service},
		{"enrolment_key", ours.EnrolmentKey == theirs.EnrolmentKey},
		{"log_policy", bytes.Equal(ours.LogPolicy, theirs.LogPolicy) && c.origin == d.origin},
		{"window", ours.Window == theirs.Window},
		{"longest_request", ours.LongestRequest == theirs.LongestRequest},
		{"answer_interval", ours.AnswerInterval == theirs.AnswerInterval},
		{"lifetime", ours.Lifetime == theirs.Lifetime},
		{"strict", ours.Strict == theirs.Strict},
		{"wait_for_approval", slices.Equal(ours.Approvers, theirs.Approvers)},
		{"hide_configuration", ours.ConfigHidden == theirs.ConfigHidden},
		{"model", slices.Equal(ours.Models, theirs.Models)},
		{"safeguards", slices.Equal(ours.Safeguards, theirs.Safeguards)},
		{"unchecked", slices.Equal(ours.Unchecked, theirs.Unchecked)},
		{"evaluations", slices.EqualFunc(ours.Evaluations, theirs.Evaluations, func(a, b entry.Evaluation) bool {
			return bytes.Equal(statement.MarshalEvaluation(&a), statement.MarshalEvaluation(&b))
		})},
		{"monitoring", bytes.Equal(planFile(ours.Plan), planFile(theirs.Plan))},
		{"agent, or its catalogue or planner", reflect.DeepEqual(ours.Agents, theirs.Agents)},
		{"safeguards, apis, streaming, a model's aliases, files or server, gpu_helper, an agent's tools or limits, or a size or receipt limit", theirs.Declares(config, d.salt)},
	} {
		if !field.same {
			return fmt.Errorf(`the configuration differs from declaration %s in %s; undo the change, or run "rollcall declare" again`,
				d.Entry.ID.Short(), field.name)
		}
	}
	return c.verifyPlan(d.Entry.Signers[0])
}

// Opening returns the effective configuration that d declares, and the salt of its digest if it is hidden.
func (c *Config) Opening(d *Declared) (config []byte, salt entry.Hash, err error) {
	if err := c.Matches(d); err != nil {
		return nil, salt, err
	}
	config, err = c.effective()
	return config, d.salt, err
}

func planFile(p *entry.Plan) []byte {
	if p == nil {
		return nil
	}
	return statement.MarshalPlan(p)
}
