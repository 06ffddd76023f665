package renderer

import (
	"errors"
	"fmt"
)

// Role says why the device opened a connection.
type Role uint32

const (
	// RoleProbe asks what the plugin serves. The plugin checks that it can
	// work on this host, answers, and is then closed.
	RoleProbe Role = iota + 1
	// RoleContexts is followed by one context, or by many if the plugin did
	// not announce ProcessPerContext.
	RoleContexts
	// RoleCopier is followed by Copy messages.
	RoleCopier
)

// Setup is the device's first message. The plugin answers with Hello, or with
// a Fault for context 0. The device may send more without waiting for that.
type Setup struct {
	// Version is the newest that the device speaks or, after the probe, the
	// one that the plugin chose then.
	Version uint32
	Role    Role
}

func (m *Setup) code(c *coder) messageType {
	c.u32(&m.Version, (*uint32)(&m.Role))
	return typeSetup
}

// Flags describe a plugin. The device ignores those that it does not know.
type Flags uint32

const (
	// ProcessPerContext asks for a connection of its own for each context,
	// opened at the context's first Submit.
	ProcessPerContext Flags = 1 << iota
	// Copier says that the plugin serves RoleCopier for the memory of kind
	// MemoryOpaque that it exports.
	Copier
	// Software says that the plugin renders on the CPU.
	Software
	// OwnsResources says that the plugin keeps 3D resources, and needs guest
	// RAM to fill them from. It can then read and write all of the guest's
	// memory. It has one process for all contexts, and a device has at most one
	// such plugin.
	OwnsResources
	// TakesTurns says that the plugin sends AskTurn and answers Settle. It is also
	// sent an Attach for the device's own 3D resources. That is shared memory with
	// no Description, in which a word like Export.WriteCount follows the last row.
	TakesTurns
	// Saves says that the plugin can save and restore its contexts, and if it is a
	// Copier its opaque memory too; see Freeze. It cannot go with OwnsResources.
	Saves
)

// Hello announces a plugin. The device acts on the Hello of the probe; in the
// other roles only Version matters.
type Hello struct {
	// Version is the protocol version chosen. For Accept it is the newest that
	// the plugin's own code handles, and 0 stands for 1. So a plugin gets no new
	// messages merely by being built with a newer package.
	Version uint32
	Flags   Flags
	Name    string
	// Description tells a person what the plugin renders with and can do.
	Description string
	Capsets     []Capset
	// CallNames explains the numbers in Status.LastCall. It is optional.
	CallNames []CallName
}

func (m *Hello) code(c *coder) messageType {
	c.u32(&m.Version, (*uint32)(&m.Flags))
	c.text(&m.Name)
	c.text(&m.Description)
	list(c, &m.Capsets, maxCapsets, (*Capset).code)
	list(c, &m.CallNames, maxCallNames, (*CallName).code)
	return typeHello
}

// Capset is a virtio-gpu capability set that a plugin serves.
type Capset struct {
	ID         uint32
	MaxVersion uint32
	// EagerTimelines has bit n set if a fence on timeline n means no more than
	// "accepted". The device answers those by itself once all that came before
	// is queued for the plugin, and sends no Fence for them.
	EagerTimelines uint64
	// Data is what the guest reads with GET_CAPSET.
	Data []byte
}

func (s *Capset) code(c *coder) {
	c.u32(&s.ID, &s.MaxVersion)
	c.u64(&s.EagerTimelines)
	c.bytes(&s.Data, maxCapsetData)
}

// CallName names one of a plugin's calls.
type CallName struct {
	Call uint32
	Name string
}

func (n *CallName) code(c *coder) {
	c.u32(&n.Call)
	c.text(&n.Name)
}

// Accept is the plugin's half of the handshake. It waits for Setup and sends
// what announce returns. If announce fails, the device shows its error to the
// user, so that error should name the cause and the cure; Accept returns it too.
func (c *Conn) Accept(announce func(Role) (Hello, error)) (Role, error) {
	m, err := c.Receive()
	if err != nil {
		return 0, err
	}
	setup, ok := m.(*Setup)
	if !ok {
		CloseFiles(m)
		return 0, fmt.Errorf("%w: %T came before Setup", ErrProtocol, m)
	}
	hello, err := announce(setup.Role)
	if err != nil {
		return 0, errors.Join(err, c.Send(&Fault{Kind: FaultFailed, Reason: err.Error()}))
	}
	hello.Version = min(setup.Version, max(hello.Version, 1), Version)
	return setup.Role, c.Send(&hello)
}

// ReceiveHello is the device's half of the handshake, after it has sent Setup.
// A plugin's refusal comes back as a *Fault.
func (c *Conn) ReceiveHello() (*Hello, error) {
	c.fromPlugin = true
	m, err := c.Receive()
	if err != nil {
		return nil, err
	}
	switch m := m.(type) {
	case *Fault:
		return nil, m
	case *Hello:
		if m.Version == 0 || m.Version > Version {
			return nil, fmt.Errorf("%w: the plugin speaks version %d, but this device speaks 1 to %d", ErrProtocol, m.Version, Version)
		}
		return m, nil
	default:
		CloseFiles(m)
		return nil, fmt.Errorf("%w: %T came before Hello", ErrProtocol, m)
	}
}
