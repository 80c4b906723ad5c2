package statement

import "fmt"

// The question has no text, so that a draft cannot be signed unread.
const draft = `# A monitoring plan. Signatures cover the values, and not these comments.
version: 1
service: %s

# Counts are released in steps of this many exchanges. A small group hides little.
minimum_group: 100

# rules: each question's text is an RE2 expression.
# chat: each is a yes/no question, put to the model under "classifier".
method: rules
# classifier:
#   name: judge
#   binding: measured    # or asserted, and then the text leaves the enclave
#   digest: ...          # as "rollcall manifest" prints it

# Leave a list out to cover all.
# traffic:
#   apis: [openai-chat, openai-responses, anthropic-messages]
#   models: [my-model]
#   outcomes: [served, flagged, blocked]

reads: [prompt, reply]

questions:
  - name: first
    text: ''    # in single quotes, such as '(?i)\bnerve agents?\b'
`

// DraftPlan returns the file of a plan for a person to complete.
func DraftPlan(service string) []byte { return fmt.Appendf(nil, draft, quote(service)) }
