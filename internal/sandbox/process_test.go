package sandbox

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"testing/iotest"
)

// However a tool's output is cut into reads, it passes unchanged up to the first line that is too long.
func FuzzLineLimiter(f *testing.F) {
	f.Add([]byte("abc\nabc\n\nabc"), uint8(3))
	f.Add([]byte("abc\nabcd\na"), uint8(3))
	f.Fuzz(func(t *testing.T, output []byte, limit uint8) {
		tooLong := func(text []byte) bool {
			return slices.ContainsFunc(bytes.Split(text, []byte("\n")), func(line []byte) bool { return len(line) > int(limit) })
		}
		for _, r := range []io.Reader{bytes.NewReader(output), iotest.OneByteReader(bytes.NewReader(output))} {
			stopped := false
			got, err := io.ReadAll(&lineLimiter{ReadCloser: io.NopCloser(r), limit: int64(limit), overflow: func() { stopped = true }})
			if stopped != tooLong(output) || stopped != (err != nil) || stopped == bytes.Equal(got, output) || !bytes.HasPrefix(output, got) || tooLong(got) {
				t.Errorf("passed %q and %v; stopped: %t", got, err, stopped)
			}
		}
	})
}
