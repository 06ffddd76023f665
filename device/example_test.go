package device_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log"

	"github.com/nereid-gpu/nereid/device"
)

// A memoryCommand is a Command that comes from a slice, and not from a virtqueue.
type memoryCommand struct {
	request []byte
	reply   chan []byte
}

func (c memoryCommand) Readable() int         { return len(c.request) }
func (memoryCommand) Writable() int           { return 4096 }
func (memoryCommand) Descriptors() int        { return 1 }
func (c memoryCommand) Complete(reply []byte) { c.reply <- bytes.Clone(reply) }

func (c memoryCommand) ReadAt(p []byte, off int) error {
	copy(p, c.request[off:])
	return nil
}

// A transport hands the device each command of the control queue.
func Example() {
	dev, err := device.New(device.Config{})
	if err != nil {
		log.Fatal(err)
	}
	// RESOURCE_CREATE_2D: a header of six words, then id, format, width and height.
	request, err := binary.Append(nil, binary.LittleEndian, []uint32{0x0101, 0, 0, 0, 0, 0, 1, 2, 640, 480})
	if err != nil {
		log.Fatal(err)
	}
	create := memoryCommand{request, make(chan []byte, 1)}
	dev.Control(create)
	fmt.Printf("reply %#x, with %d bytes in use\n", binary.LittleEndian.Uint32(<-create.reply), dev.Info().Memory)
	if err := dev.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: reply 0x1100, with 1228800 bytes in use
}
