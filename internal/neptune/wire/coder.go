package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

var le = binary.LittleEndian

const (
	// MaxOutput bounds, in bytes, each output whose size a guest chooses.
	MaxOutput = 16 << 20
	// maxDepth bounds the nesting of structs, some of which are recursive.
	maxDepth = 32
	// A command may decode to this much memory, plus growth times its own
	// size. The fixed part also bounds arrays whose elements take no bytes.
	baseBudget, budgetGrowth, maxBudget = 2 << 20, 16, 256 << 20
)

type mode uint8

const (
	decoding mode = iota
	encoding
	printing
	preparing // allocating the outputs
	reserving // encoding the largest possible reply, for its size
)

// Coder walks one call: its command, and then perhaps its reply. It can be used
// again for another call, which reuses its buffers.
type Coder struct {
	Version Version
	// Host makes the coder zero every Win32 handle in either direction.
	Host bool
	// Mint, if set, supplies the ids of output objects during encoding.
	Mint func() d3d.ID
	// Resolve, if set, gives the id to encode for an object that a struct holds. A program's own
	// structs hold its pointers.
	Resolve func(d3d.ID) d3d.ID

	// Inputs are the objects that the decoded command names.
	Inputs []Input
	// Outputs are the command's output objects, in order.
	Outputs []Output
	// Missing names a parameter that was decoded as NULL although the method
	// would follow it. The encoding is valid, but the call must not be made.
	Missing string

	mode     mode
	in       []byte // what is left to decode
	out      []byte
	err      error
	replying bool
	lean     bool // optional output arrays are left out
	depth    int
	budget   uint64
	unsent   uint64 // bytes that count towards the size but are not written
	nextRef  int
	status   *d3d.HRESULT
	// kept has what the decoded message points to from a union, where the collector does not look.
	kept []reference
}

func (c *Coder) start(m mode, replying bool, in []byte) {
	c.mode, c.replying, c.in, c.out = m, replying, in, c.out[:0]
	c.err, c.lean, c.depth, c.unsent, c.nextRef, c.status = nil, false, 0, 0, 0, nil
	c.budget = min(baseBudget+budgetGrowth*uint64(len(in)), maxBudget)
}

func (c *Coder) startCall(m mode, in []byte) {
	clear(c.Inputs)
	clear(c.Outputs)
	clear(c.kept)
	c.kept = c.kept[:0]
	c.Inputs, c.Outputs, c.Missing = c.Inputs[:0], c.Outputs[:0], ""
	c.start(m, false, in)
}

// DecodeCommand fills a new message from the bytes after a command's header. What its
// unions point to is valid until the coder's next command.
// Bytes left over are ignored: version 1 guests send some.
func (c *Coder) DecodeCommand(m Message, body []byte) error {
	c.startCall(decoding, body)
	m.Command(c)
	return c.err
}

// EncodeCommand returns the bytes after m's header, valid until the coder's
// next use.
func (c *Coder) EncodeCommand(m Message) ([]byte, error) {
	c.startCall(encoding, nil)
	m.Command(c)
	c.out = append(c.out, make([]byte, c.unsent)...)
	return c.out, c.err
}

// Prepare gives a decoded message room for its outputs, all zero.
func (c *Coder) Prepare(m Message) error {
	c.start(preparing, true, nil)
	m.Reply(c)
	return c.err
}

// SetStatus sets the return value of the message last walked as a reply, if
// that is an HRESULT.
func (c *Coder) SetStatus(hr d3d.HRESULT) {
	if c.status != nil {
		*c.status = hr
	}
}

// Status returns the HRESULT of the message last walked as a reply, or S_OK if
// it has none.
func (c *Coder) Status() d3d.HRESULT {
	if c.status == nil {
		return d3d.S_OK
	}
	return *c.status
}

// ReplySize returns a size that m's reply cannot exceed. It counts the outputs
// that are NULL too, since the command does not tell the host of them.
func (c *Coder) ReplySize(m Message) (int, error) {
	c.start(reserving, true, nil)
	c.out = le.AppendUint32(c.out, 0)
	m.Reply(c)
	return len(c.out) + int(c.unsent), c.err
}

// EncodeReply returns m's reply, valid until the coder's next use, in at most
// limit bytes.
//
// A guest reserves no room for an optional array that it passed as NULL, and
// does not say so. A reply that is too long is therefore sent without such
// arrays, and if it is still too long, cut off.
func (c *Coder) EncodeReply(m Message, limit int) ([]byte, error) {
	for _, lean := range [...]bool{false, true} {
		c.start(encoding, true, nil)
		c.lean = lean
		c.out = le.AppendUint32(c.out, uint32(m.Op()))
		m.Reply(c)
		if len(c.out) <= limit {
			break
		}
	}
	return c.out[:min(len(c.out), limit)], c.err
}

// DecodeReply stores a reply through m's output pointers, and gives m its own
// for those that are nil. It follows the walk of m's command.
func (c *Coder) DecodeReply(m Message, reply []byte) error {
	c.start(decoding, true, reply)
	if op := transport.Type(c.word("cmd_type", 4, 0)); c.err == nil && op != m.Op() {
		return fmt.Errorf("the reply to %v answers %v", m.Op(), op)
	}
	m.Reply(c)
	return c.err
}

// CommandJSON returns the fields that m's command carries as a JSON object,
// valid until the coder's next use.
func (c *Coder) CommandJSON(m Message) []byte { return c.print(false, m.Command) }

// ReplyJSON is CommandJSON for the reply. The return value's key is "ret".
func (c *Coder) ReplyJSON(m Message) []byte { return c.print(true, m.Reply) }

func (c *Coder) print(replying bool, walk func(*Coder)) []byte {
	c.start(printing, replying, nil)
	c.Open("")
	walk(c)
	c.Close()
	return c.out
}

func (c *Coder) failf(name, format string, args ...any) {
	if c.err == nil {
		if name == "" {
			name = "an array's element"
		}
		c.err = fmt.Errorf("%s %s", name, fmt.Sprintf(format, args...))
	}
	c.in = nil
}

// take returns the next n bytes, or nil if there are not so many.
func (c *Coder) take(name string, n uint64) []byte {
	if n > uint64(len(c.in)) {
		c.failf(name, "is cut off: it takes %d bytes and %d are left", n, len(c.in))
		return nil
	}
	b := c.in[:n:n]
	c.in = c.in[n:]
	return b
}

// pad moves to the next multiple of 4 after an item of n bytes.
func (c *Coder) pad(name string, n uint64) {
	switch c.mode {
	case decoding:
		c.take(name, -n%4)
	case encoding, reserving:
		c.out = append(c.out, make([]byte, -n%4)...)
	case printing, preparing:
	}
}

// word writes the low size bytes of v, or reads so many and returns them.
func (c *Coder) word(name string, size, v uint64) uint64 {
	switch c.mode {
	case decoding:
		var b [8]byte
		copy(b[:], c.take(name, size))
		return le.Uint64(b[:])
	case encoding, reserving:
		c.out = le.AppendUint64(c.out, v)[:len(c.out)+int(size)]
	case printing, preparing:
	}
	return v
}

// afford charges n elements of a size to the decoding budget.
func (c *Coder) afford(name string, n, size uint64) bool {
	if n > c.budget/size {
		c.failf(name, "has %d elements, more than a message of its size may hold", n)
	}
	if c.err != nil {
		return false
	}
	c.budget -= n * size
	return true
}

// Open starts a struct. If it returns true, list the fields and call Close.
func (c *Coder) Open(name string) bool {
	if c.depth == maxDepth {
		c.failf(name, "is nested more than %d deep", maxDepth)
	}
	if c.err != nil || c.mode == preparing {
		return false
	}
	c.depth++
	c.text(name, "{")
	return true
}

// Close ends a struct.
func (c *Coder) Close() {
	c.depth--
	c.end('}')
}

// Arm reports whether to walk a union's arm, given whether it is selected.
func (c *Coder) Arm(selected bool) bool { return selected || c.mode == reserving }

// text prints a value, or the start of one. An array's element has no name.
func (c *Coder) text(name, value string) {
	if c.mode != printing {
		return
	}
	if n := len(c.out); n > 0 && c.out[n-1] != '{' && c.out[n-1] != '[' {
		c.out = append(c.out, ',')
	}
	if name != "" {
		c.out = append(append(append(c.out, '"'), name...), '"', ':')
	}
	c.out = append(c.out, value...)
}

func (c *Coder) end(bracket byte) {
	if c.mode == printing {
		c.out = append(c.out, bracket)
	}
}

// Refuse fails the walk, for a walker that is written by hand.
func (c *Coder) Refuse(name, why string) { c.failf(name, "%s", why) }
