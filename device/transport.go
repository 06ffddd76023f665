package device

import (
	"image"
	"iter"
	"os"
)

// A Command is one descriptor chain taken from a virtqueue; a *virtqueue.Chain
// is one.
//
// The device reads a command only during the call that hands it over. It calls
// Complete exactly once, at that time or later and from any goroutine, unless a
// Reset comes first; then it never touches the command again.
type Command interface {
	// Readable returns the number of bytes that the guest wrote.
	Readable() int
	// ReadAt fills p from those bytes, starting at off.
	ReadAt(p []byte, off int) error
	// Writable returns the room that the guest left for the reply.
	Writable() int
	// Descriptors returns how many of its queue's descriptors the command holds.
	Descriptors() int
	// Complete writes as much of reply as fits and returns the chain to the
	// guest. It must neither keep reply, nor block, nor call the device. While
	// its queue is stopped, the transport holds replies and keeps their order.
	Complete(reply []byte)
}

// A Flight identifies a command that was not answered when the device was saved.
type Flight struct {
	Queue uint8  `cbor:"1,keyasint,omitempty"`
	Head  uint16 `cbor:"2,keyasint,omitempty"`
	// Writable and Descriptors are what the Command's methods return.
	Writable    uint32 `cbor:"3,keyasint,omitempty"`
	Descriptors uint16 `cbor:"4,keyasint,omitempty"`
}

// Queues is a transport's part in saving and restoring. The queues are stopped meanwhile.
type Queues interface {
	// Describe identifies a command that the device holds.
	Describe(Command) Flight
	// Unsent yields the replies that the transport holds, in order.
	Unsent() iter.Seq2[Flight, []byte]
	// Revive returns a command in the place of one that was saved. The device
	// does not read it, and may complete it at once. Revive distrusts the Flight.
	Revive(Flight) (Command, error)
}

// Window is the host-visible memory region that blobs appear in. Its methods
// are called one at a time, on a goroutine that nothing else waits for, and
// return once the guest can see the change.
type Window interface {
	// Map shows the first size bytes of the file fd at offset. It does not keep fd.
	Map(fd int, offset, size uint64) error
	// Unmap undoes one Map.
	Unmap(offset, size uint64) error
}

// Display is the viewer. Its methods are called one at a time, on a goroutine
// that no guest command waits for, so they may block. After an error the device
// stops using the Display.
type Display interface {
	// Modes asks which size the viewer would like for each output.
	Modes() ([]Mode, error)
	// Scanout sets an output's size in pixels. Zero turns the output off.
	Scanout(output int, size image.Point) error
	// Update draws tightly packed XRGB8888 pixels into r. It does not keep them.
	// Each call brings all that has changed in one frame.
	Update(output int, r image.Rectangle, pixels []byte) error
	// ScanoutDMABuf makes an output show a dma-buf. It does not keep buf.FD. If
	// it returns errors.ErrUnsupported, frames come as pixels from then on.
	ScanoutDMABuf(output int, buf DMABuf) error
	// UpdateDMABuf says that r has changed in the output's dma-buf.
	UpdateDMABuf(output int, r image.Rectangle) error
	// CursorShape shows a 64 by 64 ARGB8888 cursor with the given hot spot.
	CursorShape(output int, pos, hot image.Point, pixels []byte) error
	// CursorMove moves the cursor, or hides it.
	CursorMove(output int, pos image.Point, visible bool) error
}

// A FrameDisplay is a Display that takes frames in shared memory. The device then
// calls ShowFrame in place of Update.
type FrameDisplay interface {
	Display
	// ShowFrame shows f, which differs from the output's last frame in 1 to 16
	// rectangles. The frame does not change during the call. If the result is true,
	// it stays unchanged until the output has been given something else.
	ShowFrame(output int, f Frame, damage []image.Rectangle) (kept bool, err error)
}

// FrameSlots is the most frames that an output has at one time.
const FrameSlots = 3

// Frame is a picture of XRGB8888 pixels. File and Pixels are valid during the
// call that it is passed to.
type Frame struct {
	// ID is not 0, and differs between any two frames of an output.
	ID uint64
	// Slot is below FrameSlots. A frame takes the place of the last one that had its slot.
	Slot int
	// File is a memfd of whole pages that is sealed against shrinking. Pixels is all of it.
	File   *os.File
	Pixels []byte
	Size   image.Point
	Stride int // a multiple of 256
}

// Mode is the place and size that the viewer would like for one output.
type Mode struct {
	Rect    image.Rectangle
	Enabled bool
}

// DMABuf is a frame in a dma-buf of one plane that starts at offset 0.
type DMABuf struct {
	FD       int
	Size     image.Point     // of the whole buffer
	Rect     image.Rectangle // the part to show
	Stride   uint32
	FourCC   uint32 // DRM format
	Modifier uint64
}
