package chat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// streamedCalls also returns how many events were in when the first piece of a call was.
func streamedCalls(a *API, s sample) (calls []Call, first int, err error) {
	stream := a.NewStream(strings.NewReader(s.body), 0)
	for n := 1; !stream.Done(); n++ {
		if err := stream.Next(); err != nil {
			return nil, 0, err
		}
		if first == 0 && stream.Calling() {
			first = n
		}
	}
	calls, err = stream.Calls()
	return calls, first, err
}

func TestCallsAreTheSameInEveryForm(t *testing.T) {
	want := []Call{{"add", `{"a":1}`}}
	for a, firstPiece := range map[*API]int{Responses: 3, Messages: 4} {
		plain, _ := testkit.Must(a.ParseResponse([]byte(otherReplies[a][0].body))).Calls()
		streamed, first, err := streamedCalls(a, otherReplies[a][1])
		if !slices.Equal(plain, want) || !slices.Equal(streamed, want) || first != firstPiece || err != nil {
			t.Errorf("%s: %v plain, and %v from event %d: %v", a.Name, plain, streamed, first, err)
		}
	}
}

func TestAnnouncedCallsMustBeThoseOfTheLastEvent(t *testing.T) {
	const last = `{"type":"response.completed","response":{"output":[{"type":"function_call","name":"read","arguments":"{\"a\":1}"},` +
		`{"type":"function_call","name":"mail","arguments":"{\"a\":2}"}]}}`
	for _, where := range []string{`"output_index":%[1]d,`, `"item_id":"fc%[1]d",`, `"output_index":%[1]d,"item_id":"fc%[1]d",`, `"sequence_number":%[1]d,`} {
		added := func(i int, name string) string {
			id := ""
			if strings.Contains(where, "item_id") {
				id = fmt.Sprint("fc", i)
			}
			return fmt.Sprintf(`{`+where+`"type":"response.output_item.added","item":{"type":"function_call","id":%[2]q,"name":%[3]q,"arguments":""}}`, i, id, name)
		}
		delta := func(i, a int) string {
			return fmt.Sprintf(`{`+where+`"type":"response.function_call_arguments.delta","delta":"{\"a\": %[2]d}"}`, i, a)
		}
		done := func(i int, name string) string {
			return fmt.Sprintf(`{`+where+`"type":"response.function_call_arguments.done","name":%[2]q,"arguments":"{\"a\":1}"}`, i, name)
		}
		for name, tt := range map[string]struct {
			events []string
			honest bool
		}{
			"one call":            {[]string{added(0, "read"), delta(0, 1), done(0, "read")}, true},
			"names only":          {[]string{added(0, "read"), added(1, "mail")}, true},
			"another name":        {[]string{added(0, "erase"), delta(0, 1)}, false},
			"another name alone":  {[]string{added(0, "erase")}, false},
			"another's arguments": {[]string{added(0, "mail"), delta(0, 1)}, false},
			"renamed when done":   {[]string{added(0, "read"), delta(0, 1), done(0, "mail")}, false},
		} {
			if calls, _, err := streamedCalls(Responses, named(append(tt.events, last)...)); (err == nil) != tt.honest || (tt.honest && len(calls) != 2) {
				t.Errorf("%s, by %s: %v, %v", name, where, calls, err)
			}
		}
	}
}
