package spice

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

var le = binary.LittleEndian

// Messages that every channel has.
const (
	serverSetAck = 3
	serverPing   = 4

	clientAckSync = 1
	clientAck     = 2
	clientPong    = 3
)

// A channel is one of a session's connections.
type channel struct {
	conn            *net.UnixConn
	body            []byte
	window, unacked uint32
}

func words(b []byte, values ...uint32) []byte {
	for _, v := range values {
		b = le.AppendUint32(b, v)
	}
	return b
}

// link opens a channel of a session, or the main channel of a new one.
func link(path string, session uint32, kind byte, capabilities uint32) (*channel, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	c := &channel{conn: conn}
	if err := c.greet(session, kind, capabilities); err != nil {
		return nil, errors.Join(fmt.Errorf("linking SPICE channel %d: %w", kind, err), conn.Close())
	}
	return c, nil
}

func (c *channel) greet(session uint32, kind byte, capabilities uint32) error {
	const miniHeader, capabilitiesAt, keySize = 1 << 3, 18, 162
	request := words(append(words(nil, session), kind, 0), 1, 1, capabilitiesAt, miniHeader, capabilities)
	if _, err := c.conn.Write(append(words([]byte("REDQ"), 2, 2, uint32(len(request))), request...)); err != nil {
		return err
	}
	reply, err := c.read(16)
	if err == nil {
		reply, err = c.read(le.Uint32(reply[12:]))
	}
	if err != nil || len(reply) < 4+keySize || le.Uint32(reply) != 0 {
		return errors.Join(errors.New("the server refused"), err)
	}
	parsed, err := x509.ParsePKIXPublicKey(reply[4:][:keySize])
	key, ok := parsed.(*rsa.PublicKey)
	if !ok {
		return errors.Join(errors.New("the server sent no RSA key"), err)
	}
	noPassword, err := rsa.EncryptOAEP(sha1.New(), rand.Reader, key, []byte{0}, nil)
	if err != nil {
		return err
	}
	if _, err := c.conn.Write(noPassword); err != nil {
		return err
	}
	if result, err := c.read(4); err != nil || le.Uint32(result) != 0 {
		return errors.Join(errors.New("the server wants a password"), err)
	}
	return nil
}

// read returns n bytes, which the next call overwrites.
func (c *channel) read(n uint32) ([]byte, error) {
	c.body = slices.Grow(c.body[:0], int(n))[:n]
	if err := c.conn.SetDeadline(time.Now().Add(3 * time.Minute)); err != nil {
		return nil, err
	}
	_, err := io.ReadFull(c.conn, c.body)
	return c.body, err
}

func (c *channel) send(kind uint16, body []byte) error {
	_, err := c.conn.Write(append(words(le.AppendUint16(nil, kind), uint32(len(body))), body...))
	return err
}

// receive returns the next message, and sends the answers that keep the server sending.
func (c *channel) receive() (kind uint16, body []byte, err error) {
	if body, err = c.read(6); err != nil {
		return 0, nil, err
	}
	kind = le.Uint16(body)
	if body, err = c.read(le.Uint32(body[2:])); err != nil {
		return 0, nil, err
	}
	if c.unacked++; c.unacked == c.window {
		c.unacked, err = 0, c.send(clientAck, nil)
	}
	switch kind {
	case serverSetAck:
		c.window, c.unacked, err = le.Uint32(body[4:]), 0, c.send(clientAckSync, body[:4])
	case serverPing:
		err = c.send(clientPong, body[:12])
	}
	return kind, body, err
}
