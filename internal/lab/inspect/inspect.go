// Package inspect prints Neptune commands as JSON, one object a line. It judges
// only their encoding: it knows no objects and calls no library.
package inspect

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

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
		err = p.trace(openTrace(in, source))
	} else {
		err = p.stream(source)
	}
	return errors.Join(err, p.out.Flush())
}

type printer struct {
	out     *bufio.Writer
	catalog wire.Catalog
	coder   wire.Coder
	count   int
}

// openTrace reads a regular file by position, which lets the reader check a long
// record before it keeps it. source is in, with the first bytes buffered.
func openTrace(in io.Reader, source *bufio.Reader) (*trace.Reader, error) {
	if file, ok := in.(*os.File); ok {
		if at, err := file.Seek(0, io.SeekCurrent); err == nil && at == int64(source.Buffered()) {
			return trace.OpenFile(file)
		}
	}
	return trace.NewReader(source)
}

func (p *printer) trace(reader *trace.Reader, err error) error {
	if err != nil {
		return err
	}
	p.coder.Version, reader.Wants = wire.Version(reader.WireVersion), trace.OnlyCommands
	for {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case record.Kind == trace.Commands:
			err = p.commands(record)
		default:
			_, err = fmt.Fprintf(p.out, "{\"record\":%q,\"bytes\":%d}\n", record.Kind, record.Size)
		}
		if err != nil {
			return err
		}
	}
}

func (p *printer) commands(record trace.Record) error {
	for rest := record.Data; len(rest) > 0; rest = rest[transport.HeaderOf(rest).Size:] {
		p.count++
		if err := p.print(rest); err != nil {
			return fmt.Errorf("command %d, in the record at byte %d: %w", p.count, record.Offset, err)
		}
	}
	return nil
}

func (p *printer) stream(in *bufio.Reader) error {
	var command []byte
	for offset := 0; ; offset += len(command) {
		var err error
		if command, err = p.read(in, command); err == nil && len(command) == 0 {
			return nil
		}
		p.count++
		if err == nil {
			err = p.print(command)
		}
		if err != nil {
			return fmt.Errorf("command %d, at byte %d: %w", p.count, offset, err)
		}
	}
}

// read takes as much of the next command as there is, reusing buffer. It judges
// the header first, so that a file of another kind is refused without being read.
func (p *printer) read(in *bufio.Reader, buffer []byte) ([]byte, error) {
	start, err := in.Peek(transport.HeaderSize)
	if errors.Is(err, io.EOF) {
		return start, nil
	} else if err != nil {
		return nil, err
	}
	header, err := transport.ParseHeader(start, 1<<32)
	switch {
	case err != nil:
	case header.Size > trace.DefaultCommandLimit+transport.UpdateSizeV2:
		err = fmt.Errorf("%v has size %d, which is over the limit of %d", header.Type, header.Size, trace.DefaultCommandLimit)
	case !header.Type.IsTransport():
		_, err = p.catalog.Find(p.coder.Version, header.Type)
	case !header.Type.Known():
		err = fmt.Errorf("there is no %v", header.Type)
	}
	if err != nil {
		return nil, err
	}
	if int(header.Size) > cap(buffer) {
		buffer = make([]byte, header.Size)
	}
	n, err := io.ReadFull(in, buffer[:header.Size])
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil // print says what is missing
	}
	return buffer[:n], err
}

// print prints the first command of a stream.
func (p *printer) print(stream []byte) error {
	header, command, _, err := transport.Next(stream)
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
