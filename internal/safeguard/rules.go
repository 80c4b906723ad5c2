package safeguard

import (
	"context"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
)

const (
	maxRules     = 1000
	maxRuleBytes = 4096
)

// rules matches each text on its own, so that ^ and $ mean the ends of a text.
type rules struct {
	deny   []*rule
	action string
}

type rule struct {
	tree    *syntax.Regexp
	needles needles
	// followed is whole with one more character after it, so that no later text can undo its match.
	whole, followed *regexp.Regexp
}

func compileRule(pattern string) (*rule, error) {
	if pattern == "" || len(pattern) > maxRuleBytes {
		return nil, fmt.Errorf("must be 1 to %d bytes long", maxRuleBytes)
	}
	var r rule
	var err error
	if r.tree, err = syntax.Parse(pattern, syntax.Perl); err == nil {
		r.whole, err = regexp.Compile(pattern)
	}
	if err == nil {
		r.followed, err = regexp.Compile("(?:" + r.tree.String() + ")(?s:.)")
	}
	if err != nil {
		return nil, fmt.Errorf("is not an RE2 expression: %w", err)
	}
	r.needles = needlesOf(r.tree)
	return &r, nil
}

func newRules(deny []string, action string) (*rules, error) {
	if len(deny) > maxRules {
		return nil, fmt.Errorf("%d rules are over the limit of %d", len(deny), maxRules)
	}
	s := &rules{action: action}
	for i, pattern := range deny {
		rule, err := compileRule(pattern)
		if err != nil {
			return nil, fmt.Errorf("rule %d %w", i+1, err)
		}
		s.deny = append(s.deny, rule)
	}
	return s, nil
}

// Check names the first rule that matches, whatever the order of the texts.
func (s *rules) Check(ctx context.Context, in Input) (Finding, error) {
	result, texts, open := Pass, foldAll(in.Texts), foldAll(in.Open)
	for i, rule := range s.deny {
		matched, err := rule.matchAny(ctx, rule.whole, texts)
		if err == nil && !matched {
			if matched, err = rule.matchAny(ctx, rule.whole, open); matched {
				result = Wait
				matched, err = rule.matchAny(ctx, rule.followed, open)
			}
		}
		if err != nil {
			return Finding{}, err
		}
		if matched {
			return Finding{Result: s.action, Reason: fmt.Sprintf("rule %d", i+1)}, nil
		}
	}
	return Finding{Result: result}, nil
}

type foldedText struct{ plain, folded string }

func foldAll(texts []string) []foldedText {
	all := make([]foldedText, len(texts))
	for i, text := range texts {
		all[i] = foldedText{text, fold(text)}
	}
	return all
}

func (r *rule) matchAny(ctx context.Context, form *regexp.Regexp, texts []foldedText) (bool, error) {
	for _, text := range texts {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		if r.needles.mayMatch(text.folded) && form.MatchString(text.plain) {
			return true, nil
		}
	}
	return false, nil
}

// CheckHoldBack refuses a rule for replies that can match more characters than a stream holds back.
func (c Config) CheckHoldBack(chars int) error {
	if !slices.Contains(c.On, OnReply) {
		return nil
	}
	for i, pattern := range c.Deny {
		rule, err := compileRule(pattern)
		if err != nil {
			return fmt.Errorf("safeguard %q: rule %d %w", c.Name, i+1, err)
		}
		switch n := longestMatch(rule.tree); {
		case n >= unbounded:
			return fmt.Errorf("safeguard %q: rule %d has no longest match, so part of a match could leave in a span; "+
				"write a bound such as {1,20} for each * and +, or hold streams whole", c.Name, i+1)
		case n > chars:
			return fmt.Errorf("safeguard %q: rule %d can match %d characters, over the hold-back of %d; raise that, or shorten the rule", c.Name, i+1, n, chars)
		}
	}
	return nil
}

// unbounded is more than any rule with bounds can match, since the parser limits repeats.
const unbounded = 1 << 30

func longestMatch(re *syntax.Regexp) int {
	var sum, most int64
	for _, sub := range re.Sub {
		n := int64(longestMatch(sub))
		sum, most = sum+n, max(most, n)
	}
	switch {
	case re.Op == syntax.OpLiteral:
		return len(re.Rune)
	case re.Op == syntax.OpCharClass, re.Op == syntax.OpAnyChar, re.Op == syntax.OpAnyCharNotNL:
		return 1
	case re.Op == syntax.OpAlternate:
		sum = most
	case re.Op == syntax.OpStar, re.Op == syntax.OpPlus, re.Op == syntax.OpRepeat && re.Max < 0:
		sum *= unbounded
	case re.Op == syntax.OpRepeat:
		sum *= int64(re.Max)
	}
	return int(min(sum, unbounded))
}
