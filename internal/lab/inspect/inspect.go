// Package inspect prints Neptune commands as JSON, one object a line. It judges
// only their encoding: it knows no objects and calls no library.
package inspect

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// Print decodes a raw command stream of a wire version, or a trace, which names
// its own. On an error, all that came before it has been printed.
func Print(out io.Writer, in io.Reader, version wire.Version) error {
	p := printer{out: bufio.NewWriter(out), catalog: wire.NewCatalog(msg.Methods, msg12.Methods)}
	p.coder.Version = version
	source := bufio.NewReader(in)
	var err error
	if start, _ := source.Peek(len(trace.Magic)); string(start) == trace.Magic {
		err = p.trace(source)
	} else {
		err = p.stream(source)
	}
	return errors.Join(err, p.out.Flush())
}

type printer struct {
	out     *bufio.Writer
	catalog wire.Catalog
	coder   wire.Coder
	command bytes.Buffer
	count   int
}

func (p *printer) trace(in io.Reader) error {
	reader, err := trace.NewReader(in)
	if err != nil {
		return err
	}
	p.coder.Version = wire.Version(reader.WireVersion)
	for {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case record.Kind == trace.Commands:
			err = p.stream(bytes.NewReader(record.Data))
		default:
			_, err = fmt.Fprintf(p.out, "{\"record\":%q,\"bytes\":%d}\n", record.Kind, len(record.Data))
		}
		if err != nil {
			return err
		}
	}
}

func (p *printer) stream(in io.Reader) error {
	for offset := 0; ; offset += p.command.Len() {
		err := p.read(in)
		if err == nil && p.command.Len() == 0 {
			return nil
		}
		p.count++
		if err == nil {
			err = p.print(p.command.Bytes())
		}
		if err != nil {
			return fmt.Errorf("command %d, at byte %d: %w", p.count, offset, err)
		}
	}
}

// read takes as much of the next command as there is. Memory grows with the
// bytes that arrive, not with the size that a header claims.
func (p *printer) read(in io.Reader) error {
	p.command.Reset()
	if _, err := p.command.ReadFrom(io.LimitReader(in, transport.HeaderSize)); err != nil || p.command.Len() == 0 {
		return err
	}
	header, err := transport.ParseHeader(p.command.Bytes(), 1<<32)
	if err == nil {
		_, err = p.command.ReadFrom(io.LimitReader(in, int64(header.Size)-transport.HeaderSize))
	}
	return err
}

func (p *printer) print(command []byte) error {
	header, _, _, err := transport.Next(command)
	if err != nil {
		return err
	}
	name, args, err := p.describe(header, command)
	if err == nil {
		_, err = fmt.Fprintf(p.out, "{\"name\":%q,\"object_id\":\"%#x\",\"args\":%s}\n", name, header.ObjectID, args)
	}
	return err
}

func (p *printer) describe(header transport.Header, command []byte) (name string, args []byte, err error) {
	if header.Type.IsTransport() {
		return transport.Describe(command)
	}
	method, err := p.catalog.Find(p.coder.Version, header.Type)
	if err != nil {
		return "", nil, err
	}
	m := method.New()
	if err := p.coder.DecodeCommand(m, command[transport.HeaderSize:]); err != nil {
		return "", nil, fmt.Errorf("%s: %w", method.Name, err)
	}
	return method.Name, p.coder.CommandJSON(m), nil
}
