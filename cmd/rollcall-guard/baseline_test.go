package main

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit/baseline"
)

func TestBaseline(t *testing.T) {
	var accepted []string
	for _, form := range regexp.MustCompile(`rollcall-guard --\S+( \S+)?`).FindAllString(usage, -1) {
		// The help is reached only if all before it has parsed.
		if (machine{stderr: io.Discard}).run(t.Context(), append(strings.Fields(form)[1:], "--help")) == 0 {
			accepted = append(accepted, form)
		}
	}
	baseline.Check(t, "../../api/rollcall-guard.txt", accepted)
}
