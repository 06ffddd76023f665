package frontend

import (
	"os"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Start implements Transport.
func (c *Conn) Start(features uint64, rings [2]Ring, l Listener) error {
	c.mu.Lock()
	c.listener = l
	gone := c.gone
	c.mu.Unlock()
	if gone {
		return ErrGone
	}
	c.features, c.rings, c.bases = features|vhostmsg.FeatureProtocol, rings, [2]uint32{}
	return c.Resume()
}

// Resume starts the rings where they stopped, with a new display socket, as
// QEMU's cont does.
func (c *Conn) Resume() error {
	if c.running {
		return nil
	}
	if !c.options.TestDevice {
		display, err := c.sendSocket(vhostmsg.GPUSetSocket)
		if err != nil {
			return err
		}
		c.Screen.attach(display)
	}
	if err := c.Command(vhostmsg.SetFeatures, vhostmsg.Encode(c.features)); err != nil {
		return err
	}
	if err := c.SetMemTable(nil); err != nil {
		return err
	}
	for i := range c.rings {
		if err := c.setUpRing(uint32(i)); err != nil {
			return err
		}
	}
	c.running = true
	return c.enable(1)
}

// SetMemTable sends guest RAM, followed by other regions and their files.
func (c *Conn) SetMemTable(others []vhostmsg.MemRegion, files ...*os.File) error {
	payload := vhostmsg.Encode(vhostmsg.MemTable{Count: uint32(1 + len(others))})
	payload = vhostmsg.Append(payload, vhostmsg.MemRegion{GuestAddr: ramAddr, Size: c.options.RAM, UserAddr: ramUserAddr})
	for _, r := range others {
		payload = vhostmsg.Append(payload, r)
	}
	return c.Command(vhostmsg.SetMemTable, payload, append([]*os.File{c.ramFile}, files...)...)
}

func (c *Conn) setUpRing(i uint32) error {
	kick, err := c.kicks[i].File()
	if err != nil {
		return err
	}
	defer unixfd.Close(kick)
	const shift = ramUserAddr - ramAddr
	r := c.rings[i]
	for _, m := range []vhostmsg.Message{
		{Request: vhostmsg.SetVringNum, Payload: vhostmsg.Encode(vhostmsg.VringState{Index: i, Num: uint32(r.Size)})},
		{Request: vhostmsg.SetVringBase, Payload: vhostmsg.Encode(vhostmsg.VringState{Index: i, Num: c.bases[i]})},
		{Request: vhostmsg.SetVringAddr, Payload: vhostmsg.Encode(vhostmsg.VringAddr{Index: i, Desc: r.Desc + shift, Avail: r.Avail + shift, Used: r.Used + shift})},
		{Request: vhostmsg.SetVringCall, Payload: vhostmsg.Encode(uint64(i)), Files: []*os.File{c.calls[i]}},
		{Request: vhostmsg.SetVringKick, Payload: vhostmsg.Encode(uint64(i)), Files: []*os.File{kick}},
	} {
		if err := c.Command(m.Request, m.Payload, m.Files...); err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) enable(on uint32) error {
	for i := range c.rings {
		if err := c.Command(vhostmsg.SetVringEnable, vhostmsg.Encode(vhostmsg.VringState{Index: uint32(i), Num: on})); err != nil {
			return err
		}
	}
	return nil
}

// Pause closes the display socket and stops the rings, as QEMU's stop does.
// Commands may still be sent; the device sees them after Resume.
func (c *Conn) Pause() error {
	if !c.running {
		return nil
	}
	c.running = false
	c.Screen.detach()
	if err := c.enable(0); err != nil {
		return err
	}
	for i := range c.rings {
		state, err := query[vhostmsg.VringState](c, vhostmsg.GetVringBase, vhostmsg.Encode(vhostmsg.VringState{Index: uint32(i)}))
		if err != nil {
			return err
		}
		c.bases[i] = state.Num
	}
	return nil
}

// Reset implements Transport. Like QEMU, it empties the window itself.
func (c *Conn) Reset() error {
	if err := c.Pause(); err != nil {
		return err
	}
	if !c.options.TestDevice && c.protocol&vhostmsg.ProtocolResetDevice != 0 {
		if err := c.Command(vhostmsg.ResetDevice, nil); err != nil {
			return err
		}
	}
	return c.window.clear()
}
