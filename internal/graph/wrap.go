package graph

// wrap breaks text into lines of at most width columns, inside a word only if it must.
func wrap(text string, width int) (lines []string) {
	var line []rune
	used, space := 0, -1
	for _, r := range text {
		if r == ' ' {
			space = len(line)
		}
		if line, used = append(line, r), used+columns(r); used <= width {
			continue
		}
		end, next := space, space+1
		if space < len(line)/3 {
			end, next = len(line)-1, len(line)-1
		}
		lines, line, used, space = append(lines, string(line[:end])), line[next:], 0, -1
		for _, r := range line {
			used += columns(r)
		}
	}
	if len(line) > 0 {
		lines = append(lines, string(line))
	}
	return lines
}

// columns errs on the wide side: from Hangul on, a fixed-width font may take two.
func columns(r rune) int {
	if r >= 0x1100 {
		return 2
	}
	return 1
}
