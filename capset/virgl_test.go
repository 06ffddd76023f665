package capset_test

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/nereid-gpu/nereid/capset"
)

func virglCaps(at int, word int32) capset.VirglCaps {
	caps := bytes.Repeat([]byte{2, 0, 0, 0}, 300)
	binary.LittleEndian.PutUint32(caps[at:], uint32(word))
	return caps
}

func TestAnOpenGLHostCoversWhatItHasNotLost(t *testing.T) {
	for name, c := range map[string]struct {
		at        int
		told, now int32
		covers    bool
	}{
		"another name":               {700, 2, 1, true},
		"less video memory":          {692, 2, 0, true},
		"other sample positions":     {400, 2, 1, true},
		"smaller points":             {308, 2, 1, true},
		"no large points":            {312, 2, 1, false},
		"a further format":           {8, 2, 3, true},
		"another format":             {8, 2, 4, false},
		"another primitive":          {288, 2, 4, false},
		"another capability":         {392, 2, 4, false},
		"another later capability":   {688, 2, 4, false},
		"another multisample format": {828, 2, 4, false},
		"a higher limit":             {264, 2, 4, true},
		"a lower limit":              {264, 2, 1, false},
		"a wider range of offsets":   {372, -8, -32, true},
		"a narrower range":           {372, -32, -8, false},
		"a looser alignment":         {384, 256, 16, true},
		"a stricter alignment":       {384, 16, 256, false},
		"no storage buffers":         {388, 16, 0, false},
		"storage buffers too":        {388, 0, 16, true},
	} {
		if virglCaps(c.at, c.now).Covers(virglCaps(c.at, c.told)) != c.covers {
			t.Errorf("%s: want covers = %t", name, c.covers)
		}
	}
	if caps := virglCaps(0, 2); caps[:400].Covers(caps) || !caps.Covers(caps[:400]) {
		t.Error("only a shorter capset lacks something")
	}
}

func FuzzVirglCaps(f *testing.F) {
	f.Add([]byte(virglCaps(696, 'N')))
	f.Add(make([]byte, 694))
	f.Fuzz(func(t *testing.T, data []byte) {
		told, now := capset.VirglCaps(data), capset.VirglCaps(bytes.Clone(data))
		if now.ClearVideoMemory(); !now.Covers(told) || now.Renderer() != told.Renderer() {
			t.Errorf("a host differs from itself: %x", data)
		}
	})
}
