package virgl

import (
	"bytes"
	"testing"
)

// FuzzCommands requires that the commands found are a prefix of the stream, since the
// plugin submits it in pieces that it cuts at their offsets.
func FuzzCommands(f *testing.F) {
	f.Add(append([]byte{cmdCopyRegion, 0, 13, 0}, bytes.Repeat([]byte{0xff}, 52)...))
	f.Add([]byte{cmdCreateObject, objectSurface, 2, 0, 1, 0, 0, 0, 7, 0, 0, 0, cmdBlit, 0, 0, 0, cmdTransfer, 0, 9, 0})
	f.Fuzz(func(t *testing.T, stream []byte) {
		end := 0
		for offset, cmd := range commands(stream) {
			if offset != end || !bytes.HasPrefix(stream[offset:], cmd) {
				t.Fatalf("a command at %d follows one that ends at %d", offset, end)
			}
			end += len(cmd)
			for _, ref := range cmd.references() {
				if ref.resource != 0 && ref.use == unused {
					t.Fatalf("command %d names resource %d for no use", cmd[0], ref.resource)
				}
			}
			if from, to := cmd.regionCopy(); from.rect.Size() != to.rect.Size() || from.rect.Dx() < 0 || from.rect.Dy() < 0 {
				t.Fatalf("a copy from %v to %v", from.rect, to.rect)
			}
		}
	})
}
