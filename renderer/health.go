package renderer

// FaultKind says why a context cannot go on.
type FaultKind uint32

const (
	// FaultFailed is a failure of the plugin or of its host.
	FaultFailed FaultKind = iota + 1
	// FaultGuest is a breach of the capset's protocol by the guest.
	FaultGuest
	// FaultHung is work that has stopped making progress.
	FaultHung
	// FaultGPULost is a GPU that was reset or removed.
	FaultGPULost
)

// Fault ends a context, or with Context 0 the whole connection. The device
// applies the marks, answers the fences and reports Reason to the user.
type Fault struct {
	Context uint32
	Kind    FaultKind
	Reason  string
}

func (m *Fault) code(c *coder) messageType {
	c.u32(&m.Context, (*uint32)(&m.Kind))
	c.text(&m.Reason)
	return typeFault
}

// Error returns the reason.
func (m *Fault) Error() string { return m.Reason }

// Mark leaves word for the guest in case the plugin dies. When the context
// fails for any cause, the device atomically ORs Bits into the 32-bit word at
// Offset, a multiple of 4, of an attached MemoryShared resource. Bits 0 removes
// the mark, as does detaching the resource. A mark on a resource that is no
// longer attached is ignored.
type Mark struct {
	Context  uint32
	Resource uint32
	Offset   uint64
	Bits     uint32
}

func (m *Mark) code(c *coder) messageType {
	c.u32(&m.Context, &m.Resource)
	c.u64(&m.Offset)
	c.u32(&m.Bits)
	return typeMark
}

// Ping asks for a Pong. A plugin that leaves one unanswered for long counts as
// hung, so it should answer from a thread that never waits for the GPU.
type Ping struct{ Seq uint64 }

func (m *Ping) code(c *coder) messageType {
	c.u64(&m.Seq)
	return typePing
}

// Pong answers the Ping with the same Seq, which is never 0. A plugin that is at
// work, but too far behind to have read the Ping, sends Seq 0 as a sign of life.
type Pong Ping

func (m *Pong) code(c *coder) messageType {
	(*Ping)(m).code(c)
	return typePong
}
