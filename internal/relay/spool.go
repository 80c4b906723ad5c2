package relay

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/spool"
)

const (
	putByte, removeByte  = '+', '-'
	doneByte, failedByte = 'y', 'n'

	spoolTimeout = 10 * time.Second
)

// keepSpool writes and removes batches for one guard.
func (r *Relay) keepSpool(conn net.Conn) {
	for {
		var request [1]byte
		if _, err := io.ReadFull(conn, request[:]); err != nil {
			return
		}
		leaf, err := readSized(conn, entry.MaxSize)
		if err != nil {
			r.warn("a guest sent no whole batch for the spool: %v", err)
			return
		}
		answer := byte(doneByte)
		if err := change(r.options.Spool, request[0], leaf); err != nil {
			r.warn("the spool failed: %v", err)
			answer = failedByte
		}
		if _, err := conn.Write([]byte{answer}); err != nil {
			return
		}
	}
}

func change(folder spool.Folder, request byte, leaf []byte) error {
	switch {
	case folder == "":
		return errors.New(`the configuration had no "spool" when this relay started; start it again`)
	case request == putByte:
		return folder.Put(leaf)
	case request == removeByte:
		return folder.Remove(leaf)
	}
	return fmt.Errorf("a guest asked for %q, and is not a guard of this release", request)
}

// A Spool is the guard's way to the host's folder. It takes one call at a time, and ends with its [Console].
type Spool struct {
	ctx    context.Context
	dial   func(context.Context) (net.Conn, error)
	conn   net.Conn
	hangUp func()
}

// Spool returns the console's spool, which connects when it is first used.
func (c *Console) Spool() *Spool { return c.spool }

// Put returns nil once the host says that it has stored a batch.
func (s *Spool) Put(leaf []byte) error { return s.ask(putByte, leaf) }

// Remove has the host delete a batch.
func (s *Spool) Remove(leaf []byte) error { return s.ask(removeByte, leaf) }

func (s *Spool) ask(request byte, leaf []byte) error {
	message := appendSized([]byte{request}, leaf)
	// The relay may have been restarted since the connection was last used.
	reused := s.conn != nil
	answer, err := s.exchange(message)
	if err != nil && reused {
		answer, err = s.exchange(message)
	}
	if err == nil && answer != doneByte {
		return errors.New("the relay could not change its folder; see its output")
	}
	return err
}

func (s *Spool) exchange(message []byte) (byte, error) {
	ctx, cancel := context.WithTimeout(s.ctx, spoolTimeout)
	defer cancel()
	if s.conn == nil {
		conn, err := s.dial(ctx)
		if err != nil {
			return 0, err
		}
		keep := context.AfterFunc(s.ctx, func() { conn.Close() })
		s.conn, s.hangUp = conn, func() { keep(); conn.Close() }
		message = append([]byte(spoolLine), message...)
	}
	defer context.AfterFunc(ctx, s.hangUp)()
	var answer [1]byte
	_, err := s.conn.Write(message)
	if err == nil {
		_, err = io.ReadFull(s.conn, answer[:])
	}
	if err != nil {
		s.hangUp()
		s.conn = nil
	}
	return answer[0], err
}

func appendSized(to, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(data))), data...)
}

func readSized(r io.Reader, limit int) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if uint64(size) > uint64(limit) {
		return nil, fmt.Errorf("it announced %d bytes, over the limit of %d", size, limit)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}
