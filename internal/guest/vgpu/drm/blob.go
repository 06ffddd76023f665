package drm

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
)

type blob struct {
	ctx        *Context
	handle, id uint32
	mem        []byte
}

// CreateShared implements vgpu.Context.
func (c *Context) CreateShared(size uint64) (vgpu.Blob, error) {
	b, err := c.createBlob(blobFlagMappable, 0, size)
	if err != nil {
		return nil, err
	}
	// The kernel does not wait for the device at creation, so a refusal shows here.
	if err := b.mmap(size); err != nil {
		return nil, errors.Join(fmt.Errorf("map a blob of %d bytes (the host's log says why): %w", size, err), b.Close())
	}
	return b, nil
}

// ClaimExport implements vgpu.Context.
func (c *Context) ClaimExport(blobID, size uint64) (vgpu.Blob, error) {
	b, err := c.createBlob(blobFlagMappable|blobFlagShareable, blobID, size)
	if err != nil {
		return nil, err
	}
	// A texture in GPU memory cannot be mapped, and is shared all the same.
	_ = b.mmap(size)
	return b, nil
}

func (b *blob) mmap(size uint64) (err error) {
	arg := mapArg{handle: b.handle}
	if err = ioctl(b.ctx.fd, nrMap, &arg); err == nil {
		b.mem, err = unix.Mmap(b.ctx.fd, int64(arg.offset), int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	return err
}

func (c *Context) createBlob(flags uint32, blobID, size uint64) (*blob, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	arg := createBlobArg{mem: blobMemHost3D, flags: flags, size: size, blobID: blobID}
	if err := ioctl(c.fd, nrResourceCreateBlob, &arg); err != nil {
		return nil, fmt.Errorf("create a blob of %d bytes: %w", size, err)
	}
	c.handles[arg.handle]++
	return &blob{ctx: c, handle: arg.handle, id: arg.resourceID}, nil
}

// Import implements vgpu.Context.
func (c *Context) Import(h vgpu.Handle) (vgpu.Blob, error) {
	if h.File == nil {
		return nil, fmt.Errorf("import resource %d: the handle has no descriptor", h.ID)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	handle, err := importPrime(c.fd, h.File)
	if err != nil {
		return nil, err
	}
	c.handles[handle]++
	info := resourceInfoArg{handle: handle}
	if err := ioctl(c.fd, nrResourceInfo, &info); err != nil {
		return nil, errors.Join(fmt.Errorf("identify an imported blob: %w", err), c.dropHandle(handle))
	}
	return &blob{ctx: c, handle: handle, id: info.resourceID}, nil
}

func importPrime(fd int, buffer *os.File) (handle uint32, err error) {
	arg := primeArg{fd: int32(buffer.Fd())}
	if err := ioctl(fd, nrPrimeFDToHandle, &arg); err != nil {
		return 0, fmt.Errorf("import %s: %w", buffer.Name(), err)
	}
	return arg.handle, nil
}

// dropHandle is called with mu held.
func (c *Context) dropHandle(handle uint32) error {
	if c.handles[handle]--; c.handles[handle] > 0 {
		return nil
	}
	delete(c.handles, handle)
	return ioctl(c.fd, nrGEMClose, &gemCloseArg{handle: handle})
}

func (b *blob) ID() uint32    { return b.id }
func (b *blob) Bytes() []byte { return b.mem }

func (b *blob) Share() (vgpu.Handle, error) {
	arg := primeArg{handle: b.handle, flags: unix.O_CLOEXEC | unix.O_RDWR}
	if err := ioctl(b.ctx.fd, nrPrimeHandleToFD, &arg); err != nil {
		return vgpu.Handle{}, fmt.Errorf("share resource %d: %w", b.id, err)
	}
	return vgpu.Handle{ID: b.id, File: os.NewFile(uintptr(arg.fd), fmt.Sprintf("resource %d", b.id))}, nil
}

func (b *blob) Close() error {
	err := b.ctx.screen.forget(b)
	if b.mem != nil {
		err = errors.Join(err, unix.Munmap(b.mem))
	}
	b.ctx.mu.Lock()
	defer b.ctx.mu.Unlock()
	return errors.Join(err, b.ctx.dropHandle(b.handle))
}
