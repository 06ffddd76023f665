package frontend

import (
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// ErrTransfer is the back end's refusal to save or to load. Its log says why.
var ErrTransfer = errors.New("the back end did not transfer its state")

// Save pauses the device and copies its state, as the patched QEMU does. Resume may follow.
func (c *Conn) Save(to io.Writer) error {
	if err := c.Pause(); err != nil {
		return err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	return c.transfer(vhostmsg.DirectionSave, r, w, func() error {
		_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{r}, make([]byte, qemuChunk))
		return err
	})
}

// qemuChunk is how much QEMU moves at a time.
const qemuChunk = 1 << 20

// Load resets the device, gives it a state and waits for its maps. Guest RAM and the rings' bases stay
// as they are, so unless the state has no command in flight they must be those of the save. Resume follows.
//
// Old mappings stay until new ones replace them, so that nobody who reads the window sees zeros.
func (c *Conn) Load(from io.Reader) error {
	if err := c.Pause(); err != nil {
		return err
	}
	if err := c.Command(vhostmsg.ResetDevice, nil); err != nil {
		return err
	}
	c.window.mu.Lock()
	c.window.mapped = nil
	c.window.mu.Unlock()
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	err = c.transfer(vhostmsg.DirectionLoad, w, r, func() error {
		_, err := io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{from}, make([]byte, qemuChunk))
		return err
	})
	if err != nil {
		return err
	}
	if err, told := <-c.window.restored; told {
		return err
	}
	return ErrGone
}

func (c *Conn) transfer(direction uint32, near, far *os.File, move func() error) error {
	status, err := query[uint64](c, vhostmsg.SetDeviceStateFD, vhostmsg.Encode(vhostmsg.StateTransfer{Direction: direction}), far)
	unixfd.Close(far)
	if err != nil || status != vhostmsg.VringNoFD {
		unixfd.Close(near)
		return cmp.Or(err, ErrTransfer)
	}
	moveErr := move()
	unixfd.Close(near)
	if status, err = query[uint64](c, vhostmsg.CheckDeviceState, nil); err == nil && status != 0 {
		err = ErrTransfer
	}
	return errors.Join(err, moveErr)
}
