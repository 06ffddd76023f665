package inspect_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/lab/inspect"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/testenv/vectors"
)

const (
	draw     = "064c00ff 00000000 0200000000000000 20000000 00000000 | 03000000 01000000"
	drawLine = `{"name":"ID3D11DeviceContext.Draw","object_id":"0x2","args":{"VertexCount":3,"StartVertexLocation":1}}` + "\n"
	release  = "00000200 00000000 0900000000000000 18000000 00000000"
)

func TestPrint(t *testing.T) {
	for _, test := range []struct{ name, stream, want, wantErr string }{
		{"nothing", "", "", ""},
		{"a call and a transport command", draw + release, drawLine + `{"name":"COM_RELEASE","object_id":"0x9",`, ""},
		{"spare bytes", "064c00ff 00000000 0200000000000000 24000000 00000000 | 03000000 01000000 a5a5a5a5" + draw, drawLine + drawLine, ""},
		{"half a header", draw + "064c00ff", drawLine, "command 2, at byte 32: command is cut off"},
		{"a size of gigabytes", "064c00ff 00000000 0200000000000000 fcffffff 00000000", "", "over the limit of 268435456"},
		{"a size of megabytes", "064c00ff 00000000 0200000000000000 00001000 00000000", "", "cut off"},
		{"a size of zero", "064c00ff 00000000 0200000000000000 00000000 00000000", "", "size 0"},
		{"a short body", "064c00ff 00000000 0200000000000000 1c000000 00000000 | 03000000" + draw, "", "Draw: StartVertexLocation is cut off"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var out strings.Builder
			err := inspect.Print(&out, bytes.NewReader(vectors.Hex(t, test.stream)), wire.V2)
			if !strings.HasPrefix(out.String(), test.want) || test.want == "" && out.Len() > 0 {
				t.Errorf("printed %q, want %q", out.String(), test.want)
			}
			if (err == nil) != (test.wantErr == "") || !strings.Contains(fmt.Sprint(err), test.wantErr) {
				t.Errorf("got error %v, want %q", err, test.wantErr)
			}
		})
	}
}

func TestVectorsPrintAsOneStream(t *testing.T) {
	all := vectors.All(t)
	var in, out bytes.Buffer
	for _, v := range all {
		in.Write(v.Command)
	}
	if err := inspect.Print(&out, &in, wire.V1); err != nil {
		t.Fatal(err)
	}
	for _, v := range all {
		line, _ := out.ReadBytes('\n')
		if want := fmt.Sprintf(`{"name":%q,"object_id":%q,"args":%s}`, v.Name, v.ObjectID, v.Args); !vectors.SameJSON(line, []byte(want)) {
			t.Fatalf("printed %s, want %s", line, want)
		}
	}
}

func FuzzPrint(f *testing.F) {
	f.Add(vectors.Hex(f, draw+release))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var out strings.Builder
		_ = inspect.Print(&out, bytes.NewReader(stream), wire.V2) // most streams are bad
		for line := range strings.Lines(out.String()) {
			if !json.Valid([]byte(line)) {
				t.Fatalf("printed %s", line)
			}
		}
	})
}

// endless is a stream that starts with some bytes and never ends.
type endless struct {
	start []byte
	read  int
}

func (e *endless) Read(p []byte) (int, error) {
	clear(p)
	e.start = e.start[copy(p, e.start):]
	e.read += len(p)
	return len(p), nil
}

func TestAFileOfAnotherKindIsRefusedUnread(t *testing.T) {
	for name, start := range map[string]string{
		"an unknown method":            "fefefeff 00000000 0000000000000000 00000008 00000000",
		"an unknown transport command": "00000700 00000000 0000000000000000 00000008 00000000",
		"an update of 2 GiB":           "00000300 00000000 0000000000000000 00000080 00000000",
		"a trace with a long command":  "4e45524549445452 01000000 02000000 | 01000000 00000040",
		"a trace with a long record":   "4e45524549445452 01000000 02000000 | 02000000 00000080",
	} {
		in := &endless{start: vectors.Hex(t, start)}
		if err := inspect.Print(io.Discard, in, wire.V2); err == nil || in.read > 1<<20 {
			t.Errorf("%s: after %d bytes the error is %v", name, in.read, err)
		}
	}
}
