package renderer

// The messages in this file order the work of contexts that share a texture. Windows assumes that
// all programs feed one queue, so it hands a texture over with a flush and no fence. Here each
// context has its own queue, and asks for a turn before it uses such a texture. Only a plugin that
// announced TakesTurns sends or gets these messages.

// AskTurn asks to use shared memory once the other contexts that have it have done the work which
// the guest has given them so far. The device answers with Turn, after a second at the latest.
type AskTurn struct {
	Context uint32
	// Seq comes back in the Turn.
	Seq uint64
	// Key comes from Attach or Exported.
	Key   uint64
	Write bool
	// Flushes counts the context's flushes of work on shared memory. A context keeps its place
	// with a texture until it has flushed.
	Flushes uint64
	// CaughtUp is the Seq of the last Settle whose commands the context has executed, or 0.
	CaughtUp uint64
}

func (m *AskTurn) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.Seq, &m.Key)
	c.flag(&m.Write)
	c.u64(&m.Flushes, &m.CaughtUp)
	return typeAskTurn
}

// Turn answers AskTurn and Lock.
type Turn struct {
	Context uint32
	Seq     uint64
	// Refusal is 0, or why a Lock has failed.
	Refusal uint64
}

// The values of Turn.Refusal.
const (
	// LockBusy says that the mutex is held, or was last released with another value.
	LockBusy = iota + 1
	// LockAbandoned says that a context has ended while it held the mutex.
	LockAbandoned
)

// Lock tries to take the keyed mutex of shared memory, or releases it. The device keeps one for each
// memory, which starts as released with the value 0. It answers at once.
type Lock struct {
	Context uint32
	Seq     uint64
	// Key comes from Attach or Exported.
	Key     uint64
	Value   uint64
	Release bool
}

func (m *Lock) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.Seq, &m.Key, &m.Value)
	c.flag(&m.Release)
	return typeLock
}

func (m *Turn) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.Seq)
	c.added(&m.Refusal)
	return typeTurn
}

// Settle asks a context to execute the commands that the guest has given it, and then to wait until
// the GPU has done its flushed writes to the memory. The answer is Settled.
type Settle struct {
	Context uint32
	// Seq rises from one Settle to the next.
	Seq uint64
	Key uint64
	// Reads adds the flushed reads of the memory.
	Reads bool
	// OnlyGPU leaves the commands out, because they are waiting for the context that asked.
	OnlyGPU bool
}

func (m *Settle) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.Seq, &m.Key)
	c.flag(&m.Reads)
	c.flag(&m.OnlyGPU)
	return typeSettle
}

// Settled answers Settle.
type Settled struct {
	Context uint32
	Seq     uint64
}

func (m *Settled) code(c *coder) messageType {
	c.u32(&m.Context)
	c.u64(&m.Seq)
	return typeSettled
}
