package inspect_test

import (
	"bytes"
	"encoding/json"
	"fmt"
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
		{"a size of gigabytes", "064c00ff 00000000 0200000000000000 fcffffff 00000000", "", "cut off"},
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
