package device

import (
	"crypto/rand"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/renderer"
)

// The values of ResourceInfo.Kind.
const (
	kind2D       = "2d"
	kind3D       = "3d"
	kindGuest    = "guest-blob"
	kindShared   = "shared-blob"
	kindExported = "exported-blob"
)

// Pixels beyond this size stay out of Go's heap, so that they are freed at once
// and do not set the garbage collector's pace.
const heapPixels = 256 << 10

// A resource keeps its content in pixels (2D and 3D), in host (host blobs), or in
// backing (guest blobs).
type resource struct {
	id     uint32
	serial uint64
	kind   string
	size   uint64
	layout layout // zero for a blob that nobody has described
	uuid   [16]byte

	pixels  []byte
	lent    *hostMemory // holds pixels, once a renderer has been given them
	host    *hostMemory
	backing *backing
	kept    keptState

	mappable bool
	mapping  *mapping

	creator  *context // may be nil, or destroyed
	charged  uint64   // to the VM; a host blob has an allocation instead
	inRAM    bool     // that charge is for the host's RAM
	contexts map[*context]struct{}
}

// opaque reports whether only a plugin can reach the resource's pixels.
func (res *resource) opaque() bool {
	if res.host != nil {
		return !res.host.Mappable()
	}
	return res.kept.owned
}

func (res *resource) isBlob() bool { return res.kind != kind2D && res.kind != kind3D }

func (d *Device) resource(id uint32) (*resource, error) {
	if res := d.resources[id]; res != nil {
		return res, nil
	}
	return nil, refuse(virtiogpu.ErrInvalidResourceID, fmt.Sprintf("resource %d does not exist", id))
}

// roomForResource checks that a resource can be made under id, for c or for nobody.
func (d *Device) roomForResource(id uint32, c *context) error {
	if id == 0 || d.resources[id] != nil {
		return refuse(virtiogpu.ErrInvalidResourceID, fmt.Sprintf("resource id %d is not free", id))
	}
	if uint64(len(d.resources)) >= d.limits.Resources {
		return d.overLimit(c, "resources", d.limits.Resources)
	}
	return nil
}

func (d *Device) addResource(res *resource) {
	res.serial, res.contexts = d.nextSerial(), map[*context]struct{}{}
	d.resources[res.id] = res
	d.resourceIDs.ReplaceOrInsert(res.id)
}

func outOfMemory(err error) error { return refuse(virtiogpu.ErrOutOfMemory, err.Error()) }

func (d *Device) create2D(_ *request, m virtiogpu.ResourceCreate2D) error {
	return d.createSurface(m.ResourceID, kind2D, m.Width, m.Height, m.Format)
}

// create3D serves the one kind of 3D resource that needs no OpenGL, which is all
// that Windows asks for.
func (d *Device) create3D(_ *request, m virtiogpu.ResourceCreate3D) error {
	if m.Target != virtiogpu.VirglTargetTexture2D || m.Depth > 1 || m.ArraySize > 1 || m.LastLevel != 0 || m.NrSamples > 1 {
		return invalid("without --virgl, a 3D resource must be a 2D texture of one level, layer and sample")
	}
	return d.createSurface(m.ResourceID, kind3D, m.Width, m.Height, m.Format)
}

func (d *Device) createSurface(id uint32, kind string, width, height, format uint32) error {
	if err := d.roomForResource(id, nil); err != nil {
		return err
	}
	l := layout{width: width, height: height, format: format, stride: width * pixel.Size}
	if err := l.check(maxExport); err != nil {
		return err
	}
	size := uint64(l.stride) * uint64(height)
	if size > maxSurface {
		return refuse(virtiogpu.ErrOutOfMemory, fmt.Sprintf("%dx%d pixels are over the %d bytes that a surface may have", width, height, maxSurface))
	}
	res := &resource{id: id, kind: kind, size: size, layout: l}
	if err := d.chargeFor(res, size, true); err != nil {
		return err
	}
	if size <= heapPixels {
		res.pixels = make([]byte, size)
	} else {
		var err error
		res.pixels, err = unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		if err != nil {
			d.refundFor(res)
			return outOfMemory(err)
		}
	}
	d.addResource(res)
	return nil
}

// checkBlob checks what holds for a blob of any kind, made for c or for nobody.
func (d *Device) checkBlob(c *context, m virtiogpu.ResourceCreateBlob) error {
	const knownFlags = virtiogpu.BlobFlagMappable | virtiogpu.BlobFlagShareable | virtiogpu.BlobFlagCrossDevice
	if err := d.roomForResource(m.ResourceID, c); err != nil {
		return err
	}
	if m.Size == 0 || blob.PageAlign(m.Size) == 0 || m.BlobFlags&^knownFlags != 0 {
		return invalid(fmt.Sprintf("a blob of %d bytes with flags %#x cannot exist", m.Size, m.BlobFlags))
	}
	return nil
}

func (d *Device) createBlob(r *request, m virtiogpu.ResourceCreateBlob) error {
	if err := d.checkBlob(d.contexts[r.header.CtxID], m); err != nil {
		return err
	}
	res := &resource{id: m.ResourceID, size: m.Size}
	switch m.BlobMem {
	case virtiogpu.BlobMemGuest:
		res.kind = kindGuest
		if m.NrEntries != 0 { // or else ATTACH_BACKING brings them
			if err := d.setBacking(res, m.NrEntries, r.body); err != nil {
				return err
			}
		}
		d.addResource(res)
		return nil
	case virtiogpu.BlobMemHost3D:
		return d.createHostBlob(r, res, m)
	}
	return invalid(fmt.Sprintf("blob memory of type %d is not served", m.BlobMem))
}

// createHostBlob allocates shared memory for blob id 0, and otherwise claims what
// the context's renderer has exported under that id.
func (d *Device) createHostBlob(r *request, res *resource, m virtiogpu.ResourceCreateBlob) error {
	c, err := d.context(r.header.CtxID)
	switch {
	case err != nil:
		return err
	case c.failed():
		return c.errFailed()
	case m.NrEntries != 0:
		return invalid("a host blob has no guest memory")
	case m.BlobID == 0:
		res.kind = kindShared
		res.host, err = d.allocate(c, blob.PageAlign(m.Size))
	default:
		res.kind = kindExported
		res.host, err = c.claim(m.BlobID, m.Size)
	}
	if err != nil {
		return err
	}
	res.creator, res.layout = c, res.host.layout()
	res.mappable, res.host.allocation.resource = m.BlobFlags&virtiogpu.BlobFlagMappable != 0, res
	d.addResource(res)
	d.attach(c, res)
	return nil
}

func (d *Device) allocate(c *context, size uint64) (*hostMemory, error) {
	if err := d.roomInContext(c); err != nil {
		return nil, err
	}
	if err := d.roomForMemory(c, size); err != nil { // names the limit, however large the size
		return nil, err
	}
	memory, err := blob.New(size) // which has no pages yet
	if err != nil {
		return nil, outOfMemory(err)
	}
	h := &hostMemory{Memory: memory, kind: renderer.MemoryShared}
	if err := d.admit(c, h); err != nil {
		memory.Release()
		return nil, err
	}
	return h, nil
}

func (d *Device) unref(r *request, m virtiogpu.Resource) error {
	res, err := d.resource(m.ResourceID)
	if err != nil {
		return err
	}
	for i := range d.scanouts {
		if d.scanouts[i].resource == res {
			d.disable(i)
		}
	}
	if res.mapping != nil { // Windows frees blobs that are still mapped
		d.unmap(r, res)
	}
	d.freeResource(res)
	return nil
}

func (d *Device) freeResource(res *resource) {
	for c := range res.contexts {
		d.detach(c, res)
	}
	delete(d.resources, res.id)
	d.resourceIDs.Delete(res.id)
	res.forgetKept()
	d.dropBacking(res)
	d.freePixels(res)
	if memory := res.memory(); memory != nil {
		d.releaseMemory(memory)
	}
	res.mapping = nil
}

// freePixels frees and refunds the storage that was charged to the VM.
func (d *Device) freePixels(res *resource) {
	d.refundFor(res)
	if len(res.pixels) > heapPixels && res.lent == nil {
		_ = unix.Munmap(res.pixels) // fails only for memory that is not a mapping
	}
	res.pixels, res.charged = nil, 0
}

func (d *Device) assignUUID(r *request, m virtiogpu.Resource) error {
	res, err := d.resource(m.ResourceID)
	if err != nil {
		return err
	}
	if res.uuid == [16]byte{} {
		_, _ = rand.Read(res.uuid[:]) // never fails
		// Version 4 of RFC 9562.
		res.uuid[6], res.uuid[8] = res.uuid[6]&0x0f|0x40, res.uuid[8]&0x3f|0x80
	}
	r.answer(virtiogpu.OKResourceUUID)
	r.reply = virtiogpu.Append(r.reply, virtiogpu.ResourceUUID{UUID: res.uuid})
	return r.needRoom(len(res.uuid))
}
