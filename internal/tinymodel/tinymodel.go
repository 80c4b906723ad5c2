// Package tinymodel generates a language model of about 120 KB, so that tests can run a real llama.cpp server
// without real weights.
//
// The model answers every prompt with a string of [Words] and never stops by itself, so requests must set a token
// limit. If it is offered tools, and the last message is the user's, it calls one instead, with empty strings.
package tinymodel

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Words are all that the model says.
var Words = []string{"amber", "birch", "cloud", "dune", "elm", "fern", "grove", "heron", "iris", "lake", "moss", "reed"}

//go:embed chat.jinja
var chatTemplate string

const (
	width       = 32
	feedForward = 64
	heads       = 2
	// contextLength is generous, since a prompt costs a token for each byte.
	contextLength = 8192

	// Kinds of token.
	normal      = 1
	unknown     = 2
	control     = 3
	userDefined = 4
	rawByte     = 6
)

// reflexes are pairs of tokens. After the first, the model prefers the second to all others.
var reflexes = [][2]string{{"<may_call>", "<call>"}, {"<0x22>", "<0x22>"}}

type token struct {
	text string
	kind int32
	// rank orders the tokens by how much the model likes them. It picks from the highest rank that a grammar allows.
	rank float32
}

func vocabulary() []token {
	tokens := []token{{"<unk>", unknown, 0}, {"<s>", control, 0}, {"</s>", control, 3}}
	for b := range 256 {
		t := token{fmt.Sprintf("<0x%02X>", b), rawByte, 0}
		switch {
		case strings.ContainsRune(`"}]<`, rune(b)):
			t.rank = 2 // These bring a tool call to its end.
		case b > ' ' && b <= '~':
			t.rank = 1
		}
		tokens = append(tokens, t)
	}
	tokens = append(tokens, token{"<may_call>", userDefined, 0}, token{"<call>", userDefined, 0})
	for _, word := range Words {
		tokens = append(tokens, token{"▁" + word, normal, 4})
	}
	return tokens
}

// GGUF returns the model's file, which is the same on every call and every machine.
func GGUF() []byte {
	tokens := vocabulary()
	texts, kinds := make([]string, len(tokens)), make([]int32, len(tokens))
	for i, t := range tokens {
		texts[i], kinds[i] = t.text, t.kind
	}
	return encode([]setting{
		{"general.architecture", "llama"},
		{"general.name", "tiny"},
		{"llama.context_length", uint32(contextLength)},
		{"llama.embedding_length", uint32(width)},
		{"llama.block_count", uint32(1)},
		{"llama.feed_forward_length", uint32(feedForward)},
		{"llama.attention.head_count", uint32(heads)},
		{"llama.attention.layer_norm_rms_epsilon", float32(1e-5)},
		{"tokenizer.ggml.model", "llama"},
		{"tokenizer.ggml.tokens", texts},
		{"tokenizer.ggml.token_type", kinds},
		{"tokenizer.ggml.scores", make([]float32, len(tokens))},
		// With the space, the grammar for a tool call would not match the start of the reply.
		{"tokenizer.ggml.add_space_prefix", false},
		{"tokenizer.chat_template", chatTemplate},
	}, tensors(tokens))
}

func tensors(tokens []token) []tensor {
	source := rand.NewPCG(1, 2)
	random := func(name string, columns, rows int) tensor {
		weights := make([]float32, columns*rows)
		for i := range weights {
			// Small multiples of a power of two involve no rounding.
			weights[i] = float32(int8(source.Uint64())) / 1024
		}
		return tensor{name, []uint64{uint64(columns), uint64(rows)}, weights}
	}
	ones := func(name string) tensor {
		return tensor{name, []uint64{width}, slices.Repeat([]float32{1}, width)}
	}

	// One large component is common to all embeddings, so that the output layer can use it as a bias.
	embedding, output := random("token_embd.weight", width, len(tokens)), random("output.weight", width, len(tokens))
	for i, t := range tokens {
		embedding.weights[i*width], output.weights[i*width] = 4, 4*t.rank
		// Each reflex has a component of its own.
		for r, pair := range reflexes {
			if t.text == pair[0] {
				embedding.weights[i*width+1+r] = 4
			}
			if t.text == pair[1] {
				output.weights[i*width+1+r] = 24
			}
		}
	}
	return []tensor{
		embedding,
		ones("blk.0.attn_norm.weight"),
		random("blk.0.attn_q.weight", width, width),
		random("blk.0.attn_k.weight", width, width),
		random("blk.0.attn_v.weight", width, width),
		random("blk.0.attn_output.weight", width, width),
		ones("blk.0.ffn_norm.weight"),
		random("blk.0.ffn_gate.weight", width, feedForward),
		random("blk.0.ffn_up.weight", width, feedForward),
		random("blk.0.ffn_down.weight", feedForward, width),
		ones("output_norm.weight"),
		output,
	}
}
