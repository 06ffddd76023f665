package virgl

import (
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/render/virgl/library"
	"github.com/nereid-gpu/nereid/renderer"
)

// pieceBytes is about how much of a batch the library runs between two looks at the process's size.
const pieceBytes = 16 << 10

// errContextEnded stops the work on a context that has been ended. The device has been told why.
var errContextEnded = errors.New("the context has ended")

func (p *plugin) submit(m *renderer.Submit) error {
	c := p.contexts[m.Context]
	if c == nil {
		return nil
	}
	if size := uint64(len(m.Data)); c.limits.CommandSize != 0 && size > c.limits.CommandSize {
		return p.refuse(&renderer.LimitReached{Context: c.id, Limit: renderer.LimitCommandSize, Wanted: size})
	}
	c.status.Calls.Add(1)
	switch {
	case c.capset == capsetVenus:
		return p.execute(c, m.Data)
	case len(c.borrowed) > 0:
		return p.submitWithLoans(c, m.Data)
	}
	return p.run(c, m.Data)
}

// run has the library execute OpenGL commands, each after what it makes has been charged.
func (p *plugin) run(c *context, stream []byte) error {
	start, end := 0, 0
	for offset, cmd := range commands(stream) {
		// A command that the plugin does not know runs alone, so that a failure can name it.
		if offset-start >= pieceBytes || cmd[0] > lastKnownCommand || stream[start] > lastKnownCommand {
			if err := p.runPiece(c, stream[start:offset]); err != nil {
				return err
			}
			start = offset
		}
		if end = offset + len(cmd); c.made.note(cmd, c.bound) {
			if err := p.enforce(c, 0, 0); err != nil {
				return err
			}
		}
	}
	if err := p.runPiece(c, stream[start:end]); err != nil {
		return err
	}
	if len(stream)-end >= 4 {
		return p.end(c, fmt.Sprintf("its batch ends in the middle of command %d", stream[end]))
	}
	return nil
}

func (p *plugin) runPiece(c *context, piece []byte) error {
	if len(piece) == 0 {
		return nil
	}
	before := p.audit.resident()
	if err := p.execute(c, piece); err != nil {
		return err
	}
	p.publish(c)
	if c.unaudited += surplus(p.audit.resident(), before); c.unaudited < auditStep {
		return nil
	}
	p.measure(c)
	return p.enforce(c, 0, 0)
}

// execute ends the context if the library refuses a command. The library then drops the rest of
// the batch, and the guest's program would go on with wrong results.
func (p *plugin) execute(c *context, stream []byte) error {
	switch err := library.Submit(c.id, stream); {
	case err == nil:
		return nil
	case c.capset != capsetVenus && stream[0] > lastKnownCommand:
		return p.end(c, fmt.Sprintf("it sent command %d, which this virglrenderer does not know", stream[0]))
	default:
		return p.end(c, fmt.Sprintf("virglrenderer refused one of its commands (%v); the renderer's output says which", err))
	}
}

// end fails a context for what its guest sent, and returns errContextEnded.
func (p *plugin) end(c *context, reason string) error {
	if err := p.fail(c, renderer.FaultGuest, reason); err != nil {
		return err
	}
	return errContextEnded
}
