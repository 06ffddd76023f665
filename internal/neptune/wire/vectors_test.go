package wire_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/testenv/vectors"
)

var catalog = wire.NewCatalog(msg.Methods, msg12.Methods)

// decode returns the message of a whole command.
func decode(c *wire.Coder, command []byte) (wire.Message, error) {
	header, command, _, err := transport.Next(command)
	if err != nil {
		return nil, err
	}
	method, err := catalog.Find(c.Version, header.Type)
	if err != nil {
		return nil, err
	}
	m := method.New()
	return m, c.DecodeCommand(m, command[transport.HeaderSize:])
}

func TestVectorsDecodeAndEncode(t *testing.T) {
	covered := map[string]bool{}
	for i, v := range vectors.All(t) {
		covered[v.Name] = true
		for _, command := range [][]byte{v.Command, v.Dirty} {
			if command == nil {
				continue
			}
			if err := checkVector(v, command); err != nil {
				t.Errorf("line %d, %s (%s): %v", i+1, v.Name, v.Case, err)
			}
		}
	}
	if len(covered) != len(catalog) {
		t.Errorf("the vectors have %d methods and the catalog %d", len(covered), len(catalog))
	}
}

func checkVector(v vectors.Vector, command []byte) error {
	c := &wire.Coder{Version: wire.V1}
	m, err := decode(c, bytes.Clone(command)) // the reply overwrites in/out blobs
	if err != nil {
		return err
	}
	if name := catalog[m.Op()].Name; name != v.Name {
		return fmt.Errorf("decoded as %s", name)
	}
	if args := c.CommandJSON(m); !vectors.SameJSON(args, v.Args) {
		return fmt.Errorf("args are\n%s, want\n%s", args, v.Args)
	}
	want := v.Command[transport.HeaderSize:]
	if body, err := c.EncodeCommand(m); err != nil || !bytes.Equal(body, want) {
		return fmt.Errorf("encoded as\n%x (%w), want\n%x", body, err, want)
	}
	if v.Reply == nil {
		return nil
	}
	return checkReply(c, m, v)
}

func checkReply(c *wire.Coder, m wire.Message, v vectors.Vector) error {
	if size, err := c.ReplySize(m); err != nil || size < len(v.Reply) {
		return fmt.Errorf("reserved %d bytes (%w) for a reply of %d", size, err, len(v.Reply))
	}
	if err := c.DecodeReply(m, v.Reply); err != nil {
		return fmt.Errorf("reply: %w", err)
	}
	out := map[string]json.RawMessage{}
	maps.Copy(out, v.Out)
	if v.Ret != nil {
		out["ret"] = v.Ret
	}
	if v.Name == "ID3D11DeviceContext.GetResourceMinLOD" { // the wire drops the fraction
		out["ret"], _, _ = bytes.Cut(v.Ret, []byte("."))
	}
	want, err := json.Marshal(out)
	if got := c.ReplyJSON(m); err != nil || !vectors.SameJSON(got, want) {
		return fmt.Errorf("outputs are\n%s, want\n%s (%w)", got, want, err)
	}
	if reply, err := c.EncodeReply(m, wire.MaxOutput); err != nil || !bytes.Equal(reply, v.Reply) {
		return fmt.Errorf("reply encoded as\n%x (%w), want\n%x", reply, err, v.Reply)
	}
	return nil
}
