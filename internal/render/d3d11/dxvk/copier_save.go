package dxvk

import (
	"errors"
	"fmt"
	"io"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/proto/saved"
	"github.com/nereid-gpu/nereid/renderer"
)

// transfer runs beside the goroutine that answers pings, since a pipe may be as slow as a disk.
func (c *copier) transfer(conn *renderer.Conn, m renderer.Message, seq uint64, work func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	done := renderer.Done{Seq: seq}
	if err := errors.Join(work(), c.device.finish()); err != nil {
		done.Error = err.Error()
	}
	renderer.CloseFiles(m)
	_ = conn.Send(&done) // the goroutine that receives finds out too
}

// saveTexture writes a container that holds only the contents.
func (c *copier) saveTexture(m *renderer.SaveTexture) error {
	s, err := c.device.Open(m.Memory, nil)
	if err != nil {
		return err
	}
	defer s.Texture.Release()
	w := saved.NewWriter(m.File)
	if err := SaveContents(c.device.context, w, []com.Object{s.Texture}, func(int) error { return nil }); err != nil {
		return err
	}
	return w.Close()
}

func (c *copier) restoreTexture(conn *renderer.Conn, m *renderer.RestoreTexture) error {
	from, err := originOf(m.Texture)
	if err != nil {
		return err
	}
	// The device has made room for the size. Drivers keep no texture in less than half its texels' bytes.
	if from.Desc.Size()/2 > m.Size {
		return fmt.Errorf("%+v cannot have been in %d bytes", from.Desc, m.Size)
	}
	r, err := saved.NewReader(m.File)
	if err != nil {
		return err
	}
	s, err := c.device.create(from.Desc, false)
	if err != nil {
		return fmt.Errorf("%s cannot make it: %w", c.device.library.GPU.Name, err)
	}
	defer s.Texture.Release()
	if err := RestoreContents(c.device.context, r, s.Texture, new([]byte)); err != nil {
		return err
	}
	if _, err := saved.Next[struct{}](r); !errors.Is(err, io.EOF) {
		return errors.Join(err, r.Damaged("a texture has more than its contents"))
	}
	c.device.FlushClears()
	if err := c.device.finish(); err != nil {
		return err
	}
	return conn.Send(&renderer.Keep{Memory: s.Memory})
}
