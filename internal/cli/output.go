package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/verify"
)

// fields are an object of the JSON. internal/apitest finds those that it holds against api/json.txt by this name.
type fields map[string]any

// An output is where a command reports: text for a person or, with --json, exactly one object.
type output struct {
	stdout, stderr io.Writer
	json           bool
	// onError holds fields that the JSON of an error has besides the usual ones.
	onError fields

	progress    progress
	wroteObject bool
	lastNotice  string
	err         error // the first failure to write to stdout
}

func (o *output) write(text string) {
	if _, err := io.WriteString(o.stdout, text); err != nil && o.err == nil {
		o.err = fmt.Errorf("write the result: %w", err)
	}
}

// line prints a line of the result, unless JSON was asked for.
func (o *output) line(format string, args ...any) {
	if !o.json {
		o.write(printable(fmt.Sprintf(format, args...)) + "\n")
	}
}

// paragraph is like line, wrapped for a terminal. The first line starts with lead, and the others as far in.
func (o *output) paragraph(lead, format string, args ...any) {
	const width = 100
	line, empty := lead, true
	for word := range strings.FieldsSeq(fmt.Sprintf(format, args...)) {
		if !empty && len(line)+1+len(word) > width {
			o.line("%s", line)
			line, empty = strings.Repeat(" ", len(lead)), true
		}
		if !empty {
			line += " "
		}
		line, empty = line+word, false
	}
	o.line("%s", line)
}

func printList(out *output, heading string, items []string) {
	if len(items) > 0 {
		out.line("\n%s", heading)
	}
	for _, item := range items {
		out.paragraph("  - ", "%s", item)
	}
}

// object prints the result, if JSON was asked for.
func (o *output) object(result any) {
	if !o.json {
		return
	}
	data, err := json.Marshal(result, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		o.err = err
		return
	}
	o.wroteObject = true
	o.write(string(data) + "\n")
}

// notice tells the person something that is no part of the result.
func (o *output) notice(format string, args ...any) {
	fmt.Fprintln(o.stderr, "rollcall:", printable(fmt.Sprintf(format, args...)))
}

// noticeOnce is notice for what a retry would repeat.
func (o *output) noticeOnce(message string) {
	if message != o.lastNotice {
		o.lastNotice = message
		o.notice("%s", message)
	}
}

func (o *output) logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(o.stderr, &slog.HandlerOptions{Level: level}))
}

// finish reports the error that ended a command, if any, and returns the exit status.
func (o *output) finish(err error) int {
	status := statusOf(err)
	if e, ok := errors.AsType[*exit](err); err == nil || (ok && e.err == nil) {
		if o.err == nil {
			return status
		}
		// A result that could not be written is no success.
		status, err = cmp.Or(status, exitUsage), o.err
	}
	o.notice("%v", err)
	if !o.wroteObject {
		object := fields{"error": err.Error()}
		maps.Copy(object, o.onError)
		if check, ok := errors.AsType[*verify.Error](err); ok {
			object["failed"] = check.Subject
		}
		o.object(object)
	}
	return status
}

// printable escapes what a terminal would act on, since names and messages may come from an adversary.
func printable(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = explain.Printable(line)
	}
	return strings.Join(lines, "\n")
}

func moment(t time.Time) string { return explain.Moment(t) }

// shellWord quotes a path for a command that the person may copy.
func shellWord(word string) string {
	plain := func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/._-:+", r)
	}
	if strings.TrimFunc(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
