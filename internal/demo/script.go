package demo

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
)

// ScriptCommand is the command of this program that must call [RunScript].
const ScriptCommand = "demo-script"

const maxScriptBytes = 64 << 10

type scriptArguments struct {
	Script string `json:"script"`
}

// RunScript is the local tool of the inject scenario. It stands for an interpreter, and so does what it is told:
// "count TEXT" counts words, and "send PORT TEXT" writes to a port on loopback.
func RunScript(input io.Reader, output io.Writer) error {
	var args scriptArguments
	if json.UnmarshalRead(io.LimitReader(input, maxScriptBytes), &args) != nil {
		return fmt.Errorf(`standard input must be {"script": "..."}, of at most %d bytes`, maxScriptBytes)
	}
	verb, rest, _ := strings.Cut(args.Script, " ")
	if verb == "count" {
		_, err := fmt.Fprintf(output, "%d words", len(strings.Fields(rest)))
		return err
	}
	digits, text, _ := strings.Cut(rest, " ")
	port, err := strconv.ParseUint(digits, 10, 16)
	if verb != "send" || err != nil {
		return errors.New(`a script is "count TEXT" or "send PORT TEXT"`)
	}
	conn, err := net.DialTCP("tcp4", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	if err != nil {
		return err
	}
	_, err = io.WriteString(conn, text)
	return errors.Join(err, conn.Close())
}
