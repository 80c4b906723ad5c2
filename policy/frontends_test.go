package policy_test

import (
	"regexp"
	"strings"
	"testing"
)

func TestListsOfFrontEnds(t *testing.T) {
	const urls, addresses = "https://a.example,https://b.example/log", "a.example:1,b.example:2"
	dir := policyFolder(t)
	rest := regexp.MustCompile(`(?m)^  (url|ingest):.*\n`).ReplaceAllString(editedPolicy(t, "log:\n", "log:\nLINES\n"), "")
	for lines, says := range map[string]string{
		"  url: [https://a.example, https://b.example/log]\n  ingest: [a.example:1, b.example:2]":                       "",
		"  url: https://a.example, https://b.example/log\n  ingest: a.example:1, b.example:2":                           "",
		"  url:\n    - https://a.example\n    - https://b.example/log\n  ingest:\n    - a.example:1\n    - b.example:2": "",

		"  url: [https://a.example, folder]":                 "only http or https URLs",
		"  url: [https://a.example, ftp://b.example]":        "http or https",
		"  ingest: [a.example:1, b.example]":                 "HOST:PORT",
		"  ingest: a.example:1,":                             "HOST:PORT",
		"  ingest: a.example:1" + strings.Repeat(",b:2", 16): "limit of 16",
	} {
		p, err := loadPolicy(dir, strings.Replace(rest, "LINES", lines, 1))
		if says == "" && (err != nil || p.URL != urls || p.Ingest != addresses) {
			t.Errorf("%s\ngave %+v and %v", lines, p, err)
		} else if says != "" && (err == nil || !strings.Contains(err.Error(), says)) {
			t.Errorf("%s\ngave %v, want %q", lines, err, says)
		}
	}
}
