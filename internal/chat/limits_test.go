package chat

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestBlocksNestFourDeep(t *testing.T) {
	for depth, fits := range map[int]bool{4: true, 5: false} {
		content := strings.Repeat(`[{"type":"tool_result","content":`, depth) + `"Hi"` + strings.Repeat("}]", depth)
		if _, err := Messages.PromptContent([]byte(`[{"role":"user","content":` + content + `}]`)); (err == nil) != fits {
			t.Errorf("%d deep: %v", depth, err)
		}
	}
}

func TestTheLargestIndex(t *testing.T) {
	for index, fits := range map[int]bool{65535: true, 65536: false} {
		if _, err := Completions.Reply(fmt.Appendf(nil, `{"choices":[{"index":%d,"message":{}}]}`, index), false); (err == nil) != fits {
			t.Errorf("index %d: %v", index, err)
		}
	}
}

func TestFourLayersOfJSONAreDecoded(t *testing.T) {
	text := "word"
	for layers := 1; layers <= 5; layers++ {
		text = string(marshal(object{"a": text}))
		if slices.Contains(UserContent(text).Texts, "word") != (layers <= 4) {
			t.Errorf("under %d layers: %q", layers, UserContent(text).Texts)
		}
	}
}
