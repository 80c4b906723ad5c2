package anchor

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

const suffix = ".anchor.json"

// FileName names the nth anchor of a folder, counting from 1. The numbers have no gaps, so that a reader needs no
// listing and any web server can publish the folder.
func FileName(n uint64) string { return fmt.Sprintf("%08d%s", n, suffix) }

// Numbers returns the numbers of the anchors in a folder, in order.
func Numbers(dir string) (numbers []uint64, err error) {
	files, err := os.ReadDir(dir)
	for _, f := range files {
		if n, err := strconv.ParseUint(strings.TrimSuffix(f.Name(), suffix), 10, 63); err == nil && n > 0 && f.Name() == FileName(n) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}
