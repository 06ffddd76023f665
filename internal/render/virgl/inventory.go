package virgl

// The library cannot say what a context holds, so the plugin follows the commands that make and
// free things, and estimates their size. audit.go finds what these estimates miss.
const (
	// subContextBytes is the size of a host OpenGL context. llvmpipe's take 13 MiB.
	subContextBytes = 13 << 20
	objectBytes     = 512
	shaderBytes     = 4 << 10
	// mostTexelBytes is the size of the largest texel, doubled to cover mip levels.
	mostTexelBytes = 32
	// mostTexels keeps sums of sizes from overflowing.
	mostTexels = 1 << 40
)

// An object is a sampler, a view, a shader or the like.
type object struct {
	bytes uint64
	// holds is the resource that the library keeps for as long as the object lasts, or nil.
	holds *resource
}

// A sizeRange bounds the bytes of a resource whose format the plugin does not look at.
type sizeRange struct{ least, most uint64 }

// An inventory is what the commands of one OpenGL context have made.
type inventory struct {
	subContexts map[uint32]map[uint32]object // by id, then by handle
	current     uint32
	// unclaimed holds the sizes of resources that commands have made and no blob has taken yet.
	unclaimed map[uint32]sizeRange
	holders   map[*resource]int
	// retained are resources that are no longer bound to the context, but that its objects hold.
	retained map[*resource]struct{}

	bytes, objects uint64
}

// newInventory includes sub-context 0, which every context has.
func newInventory() *inventory {
	return &inventory{
		subContexts: map[uint32]map[uint32]object{0: {}}, bytes: subContextBytes,
		unclaimed: map[uint32]sizeRange{}, holders: map[*resource]int{}, retained: map[*resource]struct{}{},
	}
}

// note records what a command will make or free. It reports whether the inventory may have grown.
func (v *inventory) note(cmd command, bound map[uint32]*resource) bool {
	switch cmd[0] {
	case cmdCreateObject:
		if o, isNew := cmd.object(bound); isNew {
			v.remove(v.subContexts[v.current], cmd.word(1))
			v.add(cmd.word(1), o)
			return true
		}
	case cmdDestroyObject:
		v.remove(v.subContexts[v.current], cmd.word(1))
	case cmdCreateSubContext:
		if id := cmd.word(1); v.subContexts[id] == nil {
			v.subContexts[id], v.current = map[uint32]object{}, id
			v.bytes, v.objects = v.bytes+subContextBytes, v.objects+1
			return true
		}
	case cmdSetSubContext:
		if id := cmd.word(1); v.subContexts[id] != nil {
			v.current = id
		}
	case cmdDestroySubContext:
		v.removeSubContext(cmd.word(1))
	case cmdCreateResource:
		// Of two resources with one blob id the library keeps both, and gives the first to the blob.
		// The second stays charged until the context ends.
		blob, size := cmd.resource()
		if _, exists := v.unclaimed[blob]; !exists {
			v.unclaimed[blob] = size
		}
		v.bytes, v.objects = v.bytes+objectBytes+size.most, v.objects+1
		return true
	}
	return false
}

// object returns what a cmdCreateObject makes, or false if it only continues a shader's text.
func (c command) object(bound map[uint32]*resource) (object, bool) {
	o := object{bytes: objectBytes}
	switch c[1] {
	case objectShader:
		const continued = 1 << 31
		text, tokens := c.word(3), c.word(4)
		return object{bytes: shaderBytes + uint64(text) + 4*uint64(tokens)}, text&continued == 0
	case objectSamplerView, objectSurface, objectMSAASurface, objectStreamOutput:
		o.holds = bound[c.word(2)]
	case objectQuery:
		o.holds = bound[c.word(4)]
	}
	return o, true
}

// resource returns the blob id of a cmdCreateResource, and the size of its resource.
func (c command) resource() (blob uint32, size sizeRange) {
	const targetBuffer = 0
	if c.word(1) == targetBuffer {
		return c.word(11), sizeRange{uint64(c.word(4)), uint64(c.word(4))}
	}
	product := 1.0
	for _, i := range [...]int{4, 5, 6, 7, 9} { // width, height, depth, layers and samples
		product *= float64(max(c.word(i), 1))
	}
	texels := uint64(min(product, mostTexels))
	return c.word(11), sizeRange{texels / 2, texels * mostTexelBytes}
}

func (v *inventory) add(handle uint32, o object) {
	v.subContexts[v.current][handle] = o
	v.bytes, v.objects = v.bytes+o.bytes, v.objects+1
	if o.holds != nil {
		v.holders[o.holds]++
	}
}

func (v *inventory) remove(objects map[uint32]object, handle uint32) {
	o, exists := objects[handle]
	if !exists {
		return
	}
	delete(objects, handle)
	v.bytes, v.objects = v.bytes-o.bytes, v.objects-1
	if o.holds == nil {
		return
	}
	if v.holders[o.holds]--; v.holders[o.holds] == 0 {
		delete(v.holders, o.holds)
		v.stopRetaining(o.holds)
	}
}

// removeSubContext leaves sub-context 0 alone, as the library does.
func (v *inventory) removeSubContext(id uint32) {
	objects := v.subContexts[id]
	if id == 0 || objects == nil {
		return
	}
	for handle := range objects {
		v.remove(objects, handle)
	}
	delete(v.subContexts, id)
	v.bytes, v.objects = v.bytes-subContextBytes, v.objects-1
	if v.current == id {
		v.current = 0
	}
}

// retain goes on counting a resource that is being unbound, if an object holds it.
func (v *inventory) retain(r *resource) {
	if v.holders[r] > 0 {
		v.retained[r] = struct{}{}
		v.bytes += r.size
	}
}

func (v *inventory) stopRetaining(r *resource) {
	if _, retained := v.retained[r]; retained {
		delete(v.retained, r)
		v.bytes -= r.size
	}
}

// claim takes a resource that has become a blob out of the inventory, since the device counts blobs.
func (v *inventory) claim(blob uint32) {
	if size, exists := v.unclaimed[blob]; exists {
		delete(v.unclaimed, blob)
		v.bytes, v.objects = v.bytes-objectBytes-size.most, v.objects-1
	}
}
