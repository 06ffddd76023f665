package virtiogpu

import (
	"bytes"
	"encoding/binary"
	"testing"
)

// wantSize checks M against the size of its structure in the specification,
// less the header, and that it has no hidden padding.
func wantSize[M Message](t *testing.T, want int) {
	t.Helper()
	var m M
	if Size[M]() != want || binary.Size(m) != want {
		t.Errorf("%T takes %d bytes, of which %d are fields; want %d", m, Size[M](), binary.Size(m), want)
	}
}

func TestSizes(t *testing.T) {
	wantSize[Config](t, 20)
	wantSize[Header](t, HeaderSize)
	wantSize[DisplayInfo](t, 384)
	wantSize[Resource](t, 8)
	wantSize[ResourceCreate2D](t, 16)
	wantSize[SetScanout](t, 24)
	wantSize[ResourceFlush](t, 24)
	wantSize[TransferToHost2D](t, 32)
	wantSize[MemEntry](t, 16)
	wantSize[CapsetInfo](t, 16)
	wantSize[EDID](t, 1032)
	wantSize[ResourceCreateBlob](t, 32)
	wantSize[SetScanoutBlob](t, 72)
	wantSize[CtxCreate](t, 72)
	wantSize[ResourceCreate3D](t, 48)
	wantSize[TransferHost3D](t, 48)
	wantSize[ResourceMapBlob](t, 16)
	wantSize[UpdateCursor](t, 32)
}

func TestHeader(t *testing.T) {
	h := Header{Type: CmdSubmit3D, Flags: FlagFence | FlagInfoRingIdx, FenceID: 0x0102, CtxID: 5, RingIdx: 63}
	wire := []byte{7, 2, 0, 0, 3, 0, 0, 0, 2, 1, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 63, 0, 0, 0}
	if got := Append(nil, h); !bytes.Equal(got, wire) {
		t.Errorf("encoded as %v", got)
	}
	var back Header
	if rest, ok := Decode(append(wire, 9), &back); !ok || back != h || len(rest) != 1 {
		t.Errorf("decoded as %+v with %v left", back, rest)
	}
	if _, ok := Decode(wire[:23], &back); ok {
		t.Error("a short header was decoded")
	}
}

func TestTypeNames(t *testing.T) {
	for number, want := range map[Type]string{
		0x010d: "SET_SCANOUT_BLOB", 0x0209: "RESOURCE_UNMAP_BLOB", 0x0301: "MOVE_CURSOR",
		0x1106: "OK_MAP_INFO", 0x1205: "ERR_INVALID_PARAMETER", 0x010e: "type 0x10e",
	} {
		if got := number.String(); got != want {
			t.Errorf("%#x is %q, want %q", uint32(number), got, want)
		}
	}
}
