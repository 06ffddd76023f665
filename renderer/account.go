package renderer

// The messages in this file keep the account of memory, in which each byte is
// counted once:
//
//   - The device counts what it allocates, and what a plugin has exported.
//   - A plugin counts the rest of what it holds, in its Status. It leaves out
//     memory that came with an Attach. It takes memory out of its Status before
//     it sends the Export, and puts it back if the export is refused.
//   - The device stops counting a blob when the guest frees it, unless a plugin
//     has sent a Hold for it.

// Hold says that a context keeps attached or exported memory alive by itself, as
// it does with a texture that it has opened or exported. The device goes on
// counting that memory, once, after the guest has freed it. Holds of one key add
// up, and all end with their context.
type Hold struct {
	Context uint32
	// Key comes from Attach or Exported. A plugin sends no Hold for key 0.
	Key uint64
	// Size is that of the Memory, for a device that has already forgotten it.
	Size uint64
}

func (m *Hold) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.Key, &m.Size)
	return typeHold
}

// Release undoes one Hold, once the plugin's use of the memory has really ended.
type Release struct {
	Context uint32
	Key     uint64
}

func (m *Release) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.Key)
	return typeRelease
}

// Recount asks the device to work out a context's limits now. They depend on
// what other contexts hold, so a plugin updates its Status and asks before it
// refuses a request or ends a context for a limit. The device sends SetLimits if
// they have changed, and then Recounted. A plugin has at most one Recount
// unanswered for each context, and sends none if Limits.Budget is 0.
type Recount struct{ Context uint32 }

func (m *Recount) code(c *coder) messageType {
	c.u32(&m.Context)
	return typeRecount
}

// Recounted answers Recount, unless the context has ended.
type Recounted Recount

func (m *Recounted) code(c *coder) messageType {
	(*Recount)(m).code(c)
	return typeRecounted
}
