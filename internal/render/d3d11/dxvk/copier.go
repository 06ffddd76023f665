package dxvk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/exported"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// keptOpen is enough for a swap chain and a few windows.
	keptOpen = 8
	// keptFor bounds how long an idle copier holds GPU memory that the guest may
	// have freed.
	keptFor = 2 * time.Second
)

// A copier reads and writes opaque textures for the device.
type copier struct {
	device *Device

	mu   sync.Mutex
	open []openTexture // the most recently used is last
	// pixels maps the file of the last copy. The device sends the same one again and again, and
	// mapping it anew would cost a page fault for every page.
	pixels     []byte
	pixelsFile os.FileInfo
}

type openTexture struct {
	key              uint64
	texture, staging com.Object
}

// ServeCopier answers a connection of role renderer.RoleCopier, after its
// handshake, until the device closes it.
func (l *Library) ServeCopier(conn *renderer.Conn) error {
	device, err := l.NewDevice()
	if err != nil {
		return err
	}
	defer device.Close()
	c := &copier{device: device}
	defer c.closeAll()
	idle := time.AfterFunc(keptFor, c.closeAll)
	defer idle.Stop()
	var transfers sync.WaitGroup
	defer transfers.Wait()

	for err == nil {
		var m renderer.Message
		if m, err = conn.Receive(); err != nil {
			break
		}
		switch m := m.(type) {
		case *renderer.Ping:
			err = conn.Send(&renderer.Pong{Seq: m.Seq})
		case *renderer.Copy:
			reply := renderer.Copied{Seq: m.Seq}
			if err := c.copy(m); err != nil {
				reply.Error = err.Error()
			}
			idle.Reset(keptFor)
			err = conn.Send(&reply)
		case *renderer.SaveTexture:
			transfers.Go(func() { c.transfer(conn, m, m.Seq, func() error { return c.saveTexture(m) }) })
			continue
		case *renderer.RestoreTexture:
			transfers.Go(func() { c.transfer(conn, m, m.Seq, func() error { return c.restoreTexture(conn, m) }) })
			continue
		default:
			err = fmt.Errorf("%w: a copier was sent %T", renderer.ErrProtocol, m)
		}
		renderer.CloseFiles(m)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *copier) copy(m *renderer.Copy) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, err := c.find(m)
	if err != nil {
		return err
	}
	desc := Describe(t.texture)
	whole, _ := desc.Subresource(0)
	box := layout.Box{Left: m.X, Top: m.Y, Right: m.X + m.Width, Bottom: m.Y + m.Height, Back: 1}
	extent, ok := whole.Crop(box)
	if !ok || desc.Samples != 1 || exported.DisplayFormat(desc.Format) == 0 {
		return fmt.Errorf("%dx%d at %d,%d is no rectangle of pixels that a screen can show in %+v", m.Width, m.Height, m.X, m.Y, desc)
	}
	if !m.ToTexture && t.staging == 0 {
		if t.staging, err = stagingFor(c.device.Object, desc); err != nil {
			return fmt.Errorf("making a staging texture: %w", err)
		}
	}
	if err := c.mapPixels(m.Pixels, extent.Size()); err != nil {
		return err
	}
	pixels := c.pixels[:extent.Size()]
	if !m.ToTexture {
		return readBox(c.device.context, t.texture, t.staging, box, pixels, extent.RowBytes())
	}
	return errors.Join(writeBox(c.device.context, t.texture, box, pixels, uint32(extent.RowBytes())), c.device.finish())
}

// mapPixels makes c.pixels at least size bytes of a file.
func (c *copier) mapPixels(file *os.File, size uint64) error {
	info, err := file.Stat()
	if err != nil || uint64(len(c.pixels)) >= size && os.SameFile(info, c.pixelsFile) {
		return err
	}
	unixfd.Unmap(c.pixels)
	c.pixelsFile = info
	c.pixels, err = unixfd.MapSealed(file, size)
	return err
}

// find returns the texture of a copy, opening it if need be.
func (c *copier) find(m *renderer.Copy) (*openTexture, error) {
	t := openTexture{key: m.Key}
	if i := slices.IndexFunc(c.open, func(t openTexture) bool { return t.key == m.Key }); i >= 0 {
		t = c.open[i]
		c.open = slices.Delete(c.open, i, i+1)
	} else {
		if m.Memory.Kind != renderer.MemoryOpaque {
			return nil, errors.New("the texture is not in GPU memory")
		}
		s, err := c.device.Open(m.Memory, nil)
		if err != nil {
			return nil, err
		}
		t.texture = s.Texture
		c.keep(keptOpen - 1)
	}
	c.open = append(c.open, t)
	return &c.open[len(c.open)-1], nil
}

// keep closes all but the n textures that were used last.
func (c *copier) keep(n int) {
	old := max(len(c.open)-n, 0)
	for _, t := range c.open[:old] {
		t.texture.Release()
		t.staging.Release()
	}
	if c.open = slices.Delete(c.open, 0, old); old > 0 {
		_ = c.device.finish() // it frees their memory, and fails only for a twin
	}
}

func (c *copier) closeAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keep(0)
	unixfd.Unmap(c.pixels)
	c.pixels = nil
}
