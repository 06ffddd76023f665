package qmp

import (
	"bufio"
	"errors"
	"io"
)

const maxMessage = 1 << 20

// Faults in the stream after which reading goes on.
var (
	errTooLong   = genericf("JSON parse error: the message is over 1 MiB")
	errNotObject = genericf("QMP input must be a JSON object")
	errStrayByte = genericf("JSON parse error: stray control character or invalid byte")
	errCutOff    = genericf("JSON parse error: the message is cut off")
)

// A framer splits a stream into messages by counting brackets, as QEMU does, so
// line ends are optional. json.Decoder cannot do this job: it has no size limit
// and never recovers from an error. Each bad message yields exactly one error.
type framer struct {
	r *bufio.Reader

	message []byte
	depth   int
	quote   byte // that opened the current string, or 0
	escaped bool
	// failed is set once the current message has had its error; the rest of it is skipped.
	failed bool
}

// next returns a message, valid until the next call, a *Error, or an error
// of the stream.
func (f *framer) next() ([]byte, error) {
	for {
		b, err := f.r.ReadByte()
		if errors.Is(err, io.EOF) && f.depth > 0 && f.reset() {
			return nil, errCutOff
		}
		if err != nil {
			return nil, err
		}
		if message, fault := f.feed(b); fault != nil {
			return nil, fault
		} else if message != nil {
			return message, nil
		}
	}
}

// reset abandons the current message, and reports whether it still needs an error.
func (f *framer) reset() bool {
	unreported := !f.failed
	*f = framer{r: f.r}
	return unreported
}

func (f *framer) feed(b byte) ([]byte, *Error) {
	lineEnd := b == '\n' || b == '\r'
	space := lineEnd || b == ' ' || b == '\t'
	switch {
	case b >= 0xfe, b < ' ' && !space, lineEnd && f.quote != 0:
		// The QMP specification gives these bytes as the way to reset the parser.
		unreported := f.reset()
		f.failed = !lineEnd
		if unreported {
			return nil, errStrayByte
		}
		return nil, nil
	case f.depth == 0 && (b == '{' || b == '['):
		f.reset()
	case f.depth == 0 && space:
		f.failed = f.failed && !lineEnd
		return nil, nil
	case f.depth == 0:
		return nil, f.fail(errNotObject)
	}

	f.scan(b)
	switch {
	case len(f.message) > maxMessage:
		f.message = nil
		return nil, f.fail(errTooLong)
	case f.depth > 0:
		return nil, nil
	}
	message := f.message
	f.reset()
	return message, nil
}

func (f *framer) fail(fault *Error) *Error {
	if f.failed {
		return nil
	}
	f.failed = true
	return fault
}

// scan tracks one byte of a message. It also turns QMP's single-quoted strings
// into standard JSON.
func (f *framer) scan(b byte) {
	switch {
	case f.escaped:
		f.escaped = false
		if b != '\'' {
			f.keep('\\')
		}
	case f.quote != 0 && b == '\\':
		f.escaped = true
		return
	case f.quote != 0 && b == f.quote:
		f.quote, b = 0, '"'
	case f.quote != 0:
		if b == '"' {
			f.keep('\\')
		}
	case b == '"' || b == '\'':
		f.quote, b = b, '"'
	case b == '{' || b == '[':
		f.depth++
	case b == '}' || b == ']':
		f.depth--
	}
	f.keep(b)
}

func (f *framer) keep(b byte) {
	if !f.failed {
		f.message = append(f.message, b)
	}
}
