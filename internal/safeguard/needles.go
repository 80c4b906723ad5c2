package safeguard

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// needles are folded strings of which every match of a rule holds one. A text without any is spared the
// expression, which for a rule that ignores case takes a hundred times as long. Without needles no text is spared.
type needles []string

func needlesOf(re *syntax.Regexp) (best needles) {
	switch re.Op {
	case syntax.OpLiteral:
		return needles{fold(string(re.Rune))}
	case syntax.OpCapture, syntax.OpPlus:
		return needlesOf(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return needlesOf(re.Sub[0])
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if n := needlesOf(sub); n.shortest() > best.shortest() {
				best = n
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			n := needlesOf(sub)
			if n == nil {
				return nil
			}
			best = append(best, n...)
		}
	default:
	}
	return best
}

func (n needles) shortest() int {
	if n == nil {
		return 0
	}
	return len(slices.MinFunc(n, func(a, b string) int { return len(a) - len(b) }))
}

func (n needles) mayMatch(folded string) bool {
	return n == nil || slices.ContainsFunc(n, func(needle string) bool { return strings.Contains(folded, needle) })
}

// fold maps all the characters that an expression takes for one letter, such as k, K and the Kelvin sign, to the least.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return unicode.ToUpper(r)
		}
		least := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		return least
	}, text)
}
