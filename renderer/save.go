package renderer

import "os"

// The messages in this file save and restore a plugin's contexts. Only a plugin that announced Saves
// sends or gets them. What it writes is its own business, but it is stored data: later versions of
// the plugin must read it, and must distrust it.
//
// A save is Freeze, Save and Thaw. A restore is CreateContext, the Attach messages, Restore and
// Thaw. The device saves all memory that has a key, and gives it the same key when it restores it.

// Freeze asks a context to stop between commands, and to complete its writes to memory that others
// can see. It sends its Keep messages and then Done, with an error if it cannot be saved as it is.
// A context that is frozen already, as one that has just been restored is, answers in the same way.
type Freeze struct {
	Context uint32
	Seq     uint64
}

func (m *Freeze) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.Seq)
	return typeFreeze
}

// Thaw lets a context run again. It follows each Freeze, also one that failed, and each Restore.
type Thaw struct{ Context uint32 }

func (m *Thaw) code(c *coder) messageType {
	c.u32(&m.Context)
	return typeThaw
}

// Keep lists memory that a frozen context uses and that is not attached to it. The device saves
// that too, and attaches it as resource 0 before Restore. Such an Attach is not counted in
// Status.Changes. A copier sends Keep, with Context and Key 0, for the memory of a RestoreTexture.
type Keep struct {
	Context uint32
	Key     uint64
	// Memory may be a copy. The device prefers its own, if it still has that.
	Memory Memory
}

func (m *Keep) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.Key)
	m.Memory.code(c)
	return typeKeep
}

// Save asks a frozen context to write its state to File, a stream, and to close that. The answer is
// Done. Whatever becomes of the save, the context must be able to run on.
type Save struct {
	Context uint32
	Seq     uint64
	File    *os.File
}

func (m *Save) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.Seq)
	c.file(&m.File)
	return typeSave
}

// Restore asks a new context to read what Save wrote from File, a stream, and to close that. The
// context sends its Hold messages again, but not its marks, and then Done. It is frozen afterwards.
type Restore Save

func (m *Restore) code(c *coder) messageType {
	(*Save)(m).code(c)
	return typeRestore
}

// SaveTexture asks a copier to write the contents of opaque memory to File, a stream, and to close
// that. The answer is Done.
type SaveTexture struct {
	Seq    uint64
	Memory Memory
	File   *os.File
}

func (m *SaveTexture) code(c *coder) messageType {
	c.u64(&m.Seq)
	m.Memory.code(c)
	c.file(&m.File)
	return typeSaveTexture
}

// RestoreTexture asks a copier to make opaque memory for a texture, and to fill it with what
// SaveTexture wrote. It sends Keep and then Done.
type RestoreTexture struct {
	Seq uint64
	// Size and Texture are those of the memory that was saved.
	Size    uint64
	Texture Texture
	File    *os.File
}

func (m *RestoreTexture) code(c *coder) messageType {
	c.u64(&m.Seq, &m.Size)
	m.Texture.code(c)
	c.file(&m.File)
	return typeRestoreTexture
}

// Done answers the request with the same Seq. Error is empty if that was carried out.
type Done Copied

func (m *Done) code(c *coder) messageType {
	(*Copied)(m).code(c)
	return typeDone
}
