package virgl

import (
	"bytes"
	"testing"
)

// FuzzCommands requires that the commands found are a prefix of the stream, since the
// plugin submits it in pieces that it cuts at their offsets. It also requires that all that they
// are charged can be refunded.
func FuzzCommands(f *testing.F) {
	f.Add(append([]byte{cmdCopyRegion, 0, 13, 0}, bytes.Repeat([]byte{0xff}, 52)...))
	f.Add([]byte{cmdCreateObject, objectSurface, 2, 0, 1, 0, 0, 0, 7, 0, 0, 0, cmdBlit, 0, 0, 0, cmdTransfer, 0, 9, 0})
	f.Add([]byte{cmdCreateSubContext, 0, 1, 0, 5, 0, 0, 0, cmdCreateObject, objectShader, 0, 0, cmdCreateResource, 0, 0, 0})
	f.Fuzz(func(t *testing.T, stream []byte) {
		end := 0
		made, bound := newInventory(), map[uint32]*resource{7: {id: 7, size: 100}}
		for offset, cmd := range commands(stream) {
			if offset != end || !bytes.HasPrefix(stream[offset:], cmd) {
				t.Fatalf("a command at %d follows one that ends at %d", offset, end)
			}
			end += len(cmd)
			if cmd[0] == cmdCreateResource {
				blob, _ := cmd.resource()
				made.claim(blob)
			}
			made.note(cmd, bound)
			for _, ref := range cmd.references() {
				if ref.resource != 0 && ref.use == unused {
					t.Fatalf("command %d names resource %d for no use", cmd[0], ref.resource)
				}
			}
			if from, to := cmd.regionCopy(); from.rect.Size() != to.rect.Size() || from.rect.Dx() < 0 || from.rect.Dy() < 0 {
				t.Fatalf("a copy from %v to %v", from.rect, to.rect)
			}
		}
		made.retain(bound[7])
		for id, objects := range made.subContexts {
			made.removeSubContext(id)
			for handle := range objects {
				made.remove(objects, handle)
			}
		}
		for blob := range made.unclaimed {
			made.claim(blob)
		}
		if made.bytes != subContextBytes || made.objects != 0 || len(made.holders)+len(made.retained) > 0 {
			t.Fatalf("with everything freed, the inventory is %+v", made)
		}
	})
}
