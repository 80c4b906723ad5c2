package catalogue

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// A finder picks the values of one kind out of a prompt. Rules read them as prompt.KIND.
type finder func(prompt string) []string

const (
	maxMentions     = 256
	maxMentionBytes = 64 << 10
)

var mentionName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

func readMentions(v yamlfile.Value) map[string]finder {
	finders := map[string]finder{"addresses": findAddresses, "urls": findURLs, "paths": findPaths}
	for _, name := range readNames(v) {
		if finders[name] != nil || !mentionName.MatchString(name) {
			v.Get(name).Fail("needs another name: lower-case letters, digits and _, and not addresses, urls or paths")
		}
		pattern := readPattern(v.Need(name), "")
		finders[name] = func(prompt string) (found []string) {
			for _, match := range pattern.FindAllStringSubmatch(prompt, -1) {
				if value := match[min(1, len(match)-1)]; value != "" {
					found = append(found, value)
				}
			}
			return found
		}
	}
	return finders
}

// mentioned returns the sorted values of one kind.
func (c *Catalogue) mentioned(kind, prompt string) ([]string, error) {
	values := sortedSet(c.mentions[kind](prompt))
	if !fewEnough(values) {
		return nil, fmt.Errorf("%w: it names too many %s; the limit is %d, of %d bytes in all", ErrPrompt, kind, maxMentions, maxMentionBytes)
	}
	return values, nil
}

func fewEnough(values []string) bool {
	return len(values) <= maxMentions && len(strings.Join(values, "")) <= maxMentionBytes
}

// findWords cleans whole words, less the punctuation around them. Were it to match within a word, the "n" of
// "jürgen@example.com" would start an address that the user never named.
func findWords(prompt, separators string, clean func(string) (string, error)) (found []string) {
	separates := func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune("\"<>`“”„«»「」，。、；：（）"+separators, r)
	}
	for word := range strings.FieldsFuncSeq(strings.ReplaceAll(prompt, "](", " "), separates) {
		if value, err := clean(trimPunctuation(word)); err == nil {
			found = append(found, value)
		}
	}
	return found
}

func trimPunctuation(word string) string {
	const closing = ".,;:!?'’*]}…"
	word = strings.TrimLeft(word, "('‘*[{")
	// A closing bracket belongs to the word if the word opened it.
	unopened := strings.Count(word, ")") - strings.Count(word, "(")
	for word = strings.TrimRight(word, closing); unopened > 0 && strings.HasSuffix(word, ")"); unopened-- {
		word = strings.TrimRight(word[:len(word)-1], closing)
	}
	return word
}

func findAddresses(prompt string) []string {
	return findWords(prompt, ",;", func(word string) (string, error) {
		// This drops "mailto:" or "Cc:", and leaves no address of a URL with a user name.
		if _, rest, labelled := strings.Cut(word, ":"); labelled {
			word = rest
		}
		return mailAddress(word)
	})
}

func findURLs(prompt string) []string { return findWords(prompt, "", cleanURL) }

// findPaths leaves out the root, so that a lone slash in a sentence grants nothing.
func findPaths(prompt string) []string {
	return findWords(prompt, ",;", func(word string) (string, error) {
		clean, err := cleanPath(word)
		if !strings.HasPrefix(clean, "/") || clean == "/" {
			return "", errPath
		}
		return clean, err
	})
}
