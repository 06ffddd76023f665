// Counter is a complete renderer plugin, as small as one can be. It serves
// capset 30 and has one command: a little-endian u32 resource id, which adds 1
// to the first byte of that blob.
//
//	nereid --socket-path=gpu.sock --plugin=./counter
package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"syscall"

	"github.com/nereid-gpu/nereid/renderer"
)

var hello = renderer.Hello{
	Name:    "counter",
	Flags:   renderer.ProcessPerContext,
	Capsets: []renderer.Capset{{ID: 30, Data: []byte("counter1")}},
}

func main() {
	conn, err := renderer.Inherited()
	if err == nil {
		_, err = conn.Accept(func(renderer.Role) (renderer.Hello, error) { return hello, nil })
	}
	blobs := blobs{}
	for err == nil {
		var m renderer.Message
		if m, err = conn.Receive(); err == nil {
			err = blobs.handle(conn, m)
			renderer.CloseFiles(m)
		}
	}
	if !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

// blobs holds the mappings of the one context that this process serves.
type blobs map[uint32][]byte

func (b blobs) handle(conn *renderer.Conn, m renderer.Message) (err error) {
	switch m := m.(type) {
	case *renderer.Attach:
		if m.Memory.Kind == renderer.MemoryShared {
			b[m.Resource], err = syscall.Mmap(int(m.Memory.File.Fd()), 0, int(m.Memory.Size),
				syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
		}
	case *renderer.Detach:
		if mem, ok := b[m.Resource]; ok {
			delete(b, m.Resource)
			err = syscall.Munmap(mem)
		}
	case *renderer.Submit:
		if bad := b.run(m.Data); bad != nil {
			err = conn.Send(&renderer.Fault{Context: m.Context, Kind: renderer.FaultGuest, Reason: bad.Error()})
		}
	case *renderer.Fence: // all earlier commands are done already
		err = conn.Send((*renderer.Retire)(m))
	case *renderer.Ping:
		err = conn.Send((*renderer.Pong)(m))
	case *renderer.StartTrace:
		err = conn.Send(&renderer.TraceEnded{Context: m.Context, Error: "counter records no traces"})
	}
	return err
}

// run executes a command, which comes from the guest and may be anything.
func (b blobs) run(command []byte) error {
	if len(command) != 4 {
		return fmt.Errorf("a command has 4 bytes, not %d", len(command))
	}
	id := binary.LittleEndian.Uint32(command)
	mem, ok := b[id]
	if !ok {
		return fmt.Errorf("resource %d is not an attached blob", id)
	}
	mem[0]++
	return nil
}
