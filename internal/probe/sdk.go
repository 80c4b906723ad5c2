package probe

import (
	"net/http"
	"runtime"

	"github.com/rollcall-log/rollcall/internal/chat"
)

// The official Go SDKs are the ones to resemble, since a probe has their TLS and HTTP stack.
const (
	openAIVersion    = "3.105.0"
	anthropicVersion = "1.84.0"
)

var (
	sdkSystems = map[string]string{"linux": "Linux", "darwin": "MacOS", "windows": "Windows", "freebsd": "FreeBSD", "openbsd": "OpenBSD"}
	sdkChips   = map[string]string{"386": "x32", "amd64": "x64", "arm": "arm", "arm64": "arm64"}
)

func spelled(names map[string]string, name, other string) string {
	if spelling, ok := names[name]; ok {
		return spelling
	}
	return other + name
}

// sdkHeader has no Rollcall-Nonce. Few customers send one, so a host could guard just those who do.
func sdkHeader(api *chat.API, key string, stream bool) http.Header {
	h := http.Header{}
	maker, version, keyHeader, scheme := "OpenAI", openAIVersion, "Authorization", "Bearer "
	if api == chat.Messages {
		maker, version, keyHeader, scheme = "Anthropic", anthropicVersion, "X-Api-Key", ""
		h.Set("Anthropic-Version", "2023-06-01")
		if !stream {
			h.Set("X-Stainless-Timeout", "600")
		}
	}
	if key != "" {
		h.Set(keyHeader, scheme+key)
	}
	h.Set("Accept", "application/json")
	h.Set("User-Agent", maker+"/Go "+version)
	h.Set("X-Stainless-Lang", "go")
	h.Set("X-Stainless-Package-Version", version)
	h.Set("X-Stainless-Os", spelled(sdkSystems, runtime.GOOS, "Other:"))
	h.Set("X-Stainless-Arch", spelled(sdkChips, runtime.GOARCH, "other:"))
	h.Set("X-Stainless-Runtime", "go")
	h.Set("X-Stainless-Runtime-Version", runtime.Version())
	h.Set("X-Stainless-Retry-Count", "0")
	return h
}
