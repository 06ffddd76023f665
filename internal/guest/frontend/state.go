package frontend

import (
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
)

// ErrTransfer is the back end's refusal to save or to load. Its log says why.
var ErrTransfer = errors.New("the back end did not transfer its state")

// Save pauses the device and copies its state, as the patched QEMU does. Resume may follow.
func (c *Conn) Save(to io.Writer) error {
	if err := c.Pause(); err != nil {
		return err
	}
	return c.transfer(vhostmsg.DirectionSave, func(r *os.File) error {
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
	err := c.transfer(vhostmsg.DirectionLoad, func(w *os.File) error {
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

// transfer offers no pipe of its own, since Nereid always brings a socket.
func (c *Conn) transfer(direction uint32, move func(*os.File) error) error {
	reply, err := c.exchange(vhostmsg.SetDeviceStateFD, vhostmsg.Encode(vhostmsg.StateTransfer{Direction: direction}))
	if err != nil || vhostmsg.Status(reply.Payload) != nil || len(reply.Files) != 1 {
		reply.Close()
		return cmp.Or(err, ErrTransfer)
	}
	moveErr := move(reply.Files[0])
	reply.Close()
	status, err := query[uint64](c, vhostmsg.CheckDeviceState, nil)
	if err == nil && status != 0 {
		err = ErrTransfer
	}
	return errors.Join(err, moveErr)
}
