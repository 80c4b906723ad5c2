package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/verify"
)

// bodyFlags name the files that hold what a user kept. Each is given once for every turn, or for the last alone.
type bodyFlags struct{ request, response, messages, reply []string }

var bodySubjects = []verify.Subject{verify.Request, verify.Response, verify.Messages, verify.Reply}

func (f *bodyFlags) add(c *cobra.Command) {
	c.Flags().StringArrayVar(&f.request, "request", nil, "`file` with the request's body, exactly as sent")
	c.Flags().StringArrayVar(&f.response, "response", nil, "`file` with the response's body, exactly as received")
	c.Flags().StringArrayVar(&f.messages, "messages", nil, "`file` with the messages that were sent, or the whole request, as JSON in any spelling")
	c.Flags().StringArrayVar(&f.reply, "reply", nil, "`file` with the reply's text, or the parsed response as JSON")
}

func (f *bodyFlags) files() []string {
	return slices.Concat(f.request, f.response, f.messages, f.reply)
}

func (f *bodyFlags) load(turns int) ([]verify.Bodies, error) {
	bodies := make([]verify.Bodies, turns)
	for _, flag := range []struct {
		name  string
		files []string
		set   func(*verify.Bodies, []byte)
	}{
		{"request", f.request, func(b *verify.Bodies, data []byte) { b.Request = data }},
		{"response", f.response, func(b *verify.Bodies, data []byte) { b.Response = data }},
		{"messages", f.messages, func(b *verify.Bodies, data []byte) { b.Messages = data }},
		{"reply", f.reply, func(b *verify.Bodies, data []byte) { b.Reply = data }},
	} {
		if n := len(flag.files); n > 1 && n != turns {
			return nil, fmt.Errorf("--%s is given %d times for %d proofs; give it once for each, or once for the last", flag.name, n, turns)
		}
		for i, file := range flag.files {
			data, err := userfile.Read(file, verify.MaxBodySize)
			if err != nil {
				return nil, fmt.Errorf("--%s: %w", flag.name, err)
			}
			// An empty file is checked too.
			flag.set(&bodies[turns-len(flag.files)+i], append([]byte{}, data...))
		}
	}
	return bodies, nil
}
