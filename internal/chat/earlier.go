package chat

import "iter"

// Earlier yields, oldest first, the canonical prompt and reply of each turn that a canonical prompt quotes. They
// are what was attested only if the turn had one choice, and its messages were sent again unchanged.
func (a *API) Earlier(prompt []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(prompt, reply []byte) bool) {
		history, ok := decodeHistory(prompt)
		if !ok {
			return
		}
		var r reader
		var quoted []choice
		for i := range len(history) + 1 {
			if i < len(history) {
				if role, said := a.dialect.read(&r, history[i]); role == RoleAssistant {
					quoted = append(quoted, said)
					continue
				}
			}
			if quoted == nil {
				continue
			}
			before, _ := canonical(history[:i-len(quoted)]) // What was decoded encodes again.
			reply, _ := canonical([]choice{merge(quoted)})
			if quoted = nil; !yield(before, reply) {
				return
			}
		}
	}
}
