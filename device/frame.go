package device

import (
	"image"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// strideAlign is what AMD's drivers demand of the rows of a linear image.
const strideAlign = 256

// A frame is BGRA pixels in shared memory. It does not change while the viewer holds it.
type frame struct {
	id     uint64
	memory *blob.Memory
	plane  pixel.Plane
	stale  image.Rectangle // where it differs from the output's current frame
	holds  int
	old    bool // it is of an earlier mode, and goes once the viewer lets go
}

// frames are the frames of one output. The viewer holds two at most, the one that
// its display still reads and the one being sent, so there is always a slot for
// the guest to draw in. Frames are made when they are first needed.
type frames struct {
	size    image.Point // zero while the output is off
	slots   [FrameSlots]*frame
	current *frame // the newest picture, or nil while the output is off
	made    uint64
}

func frameStride(size image.Point) int {
	return (size.X*pixel.Size + strideAlign - 1) / strideAlign * strideAlign
}

func frameBytes(size image.Point) uint64 {
	return blob.PageAlign(uint64(frameStride(size)) * uint64(size.Y))
}

// frameCost is the most memory that the frames of an output of that size take.
func frameCost(size image.Point) uint64 { return FrameSlots * frameBytes(size) }

func (fs *frames) bounds() image.Rectangle { return image.Rectangle{Max: fs.size} }

// setSize starts again with a black frame. Zero, or a failure, leaves the output off.
func (fs *frames) setSize(size image.Point) (err error) {
	for _, f := range fs.slots {
		if f != nil {
			f.old = true
		}
	}
	fs.freeOld()
	if fs.size, fs.current = size, nil; size == (image.Point{}) {
		return nil
	}
	if fs.current, err = fs.spare(); err != nil {
		fs.size = image.Point{}
		return err
	}
	fs.current.stale = image.Rectangle{}
	return nil
}

// spare returns a frame that the viewer does not hold.
func (fs *frames) spare() (*frame, error) {
	if i := slices.IndexFunc(fs.slots[:], func(f *frame) bool { return f != nil && f.holds == 0 }); i >= 0 {
		return fs.slots[i], nil
	}
	memory, err := blob.New(frameBytes(fs.size))
	if err != nil {
		return nil, outOfMemory(err)
	}
	pix, err := memory.Bytes()
	if err != nil {
		memory.Release()
		return nil, outOfMemory(err)
	}
	fs.made++
	f := &frame{id: fs.made, memory: memory, plane: pixel.Plane{Pix: pix, Stride: frameStride(fs.size), Order: pixel.BGRA}, stale: fs.bounds()}
	fs.slots[slices.Index(fs.slots[:], nil)] = f
	return f, nil
}

// edit returns the pixels of r in the current frame, which the caller is about to replace.
func (fs *frames) edit(r image.Rectangle) (pixel.Plane, error) {
	if fs.current.holds > 0 {
		next, err := fs.spare()
		if err != nil {
			return pixel.Plane{}, err
		}
		if stale := next.stale; !stale.In(r) {
			pixel.Copy(next.plane.At(stale.Min), fs.current.plane.At(stale.Min), stale.Size())
		}
		fs.current, next.stale = next, image.Rectangle{}
	}
	for _, f := range fs.slots {
		if f != nil && f != fs.current {
			f.stale = f.stale.Union(r)
		}
	}
	return fs.current.plane.At(r.Min), nil
}

// hold keeps the current frame as it is until release, and describes it.
func (fs *frames) hold() (*frame, Frame) {
	f := fs.current
	f.holds++
	return f, Frame{
		ID: f.id, Slot: slices.Index(fs.slots[:], f), File: f.memory.File(),
		Pixels: f.plane.Pix, Size: fs.size, Stride: f.plane.Stride,
	}
}

// release undoes one hold. It ignores nil.
func (fs *frames) release(f *frame) {
	if f != nil {
		f.holds--
		fs.freeOld()
	}
}

// releaseAll undoes the holds of a viewer that is gone.
func (fs *frames) releaseAll() {
	for _, f := range fs.slots {
		if f != nil {
			f.holds = 0
		}
	}
	fs.freeOld()
}

// freeOld frees the frames of earlier modes that the viewer does not hold.
func (fs *frames) freeOld() {
	for i, f := range fs.slots {
		if f == nil || !f.old || f.holds > 0 {
			continue
		}
		// The monitor may have the file mapped, and may be slow to let go of it.
		if fd, err := unixfd.Number(f.memory.File()); err == nil {
			_ = unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, int64(f.memory.Size()))
		}
		f.memory.Release()
		fs.slots[i] = nil
	}
}

// excess returns how far the frames of larger, earlier modes can take the output over its frameCost.
func (fs *frames) excess() (bytes uint64) {
	for _, f := range fs.slots {
		if f != nil {
			bytes += room(f.memory.Size(), frameBytes(fs.size))
		}
	}
	return bytes
}
