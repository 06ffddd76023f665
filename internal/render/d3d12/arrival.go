package d3d12

import "github.com/nereid-gpu/nereid/internal/neptune/d3d"

// vkd3d gives a texture its first layout in the first list that is recorded with it, and a driver may
// drop the contents then. That list need not be the first to run, may run many times, and does not
// exist if only descriptors name the texture. So each new texture is sent through a list of its own.

// settle does that, and does not wait. All queues are one in the driver, so later lists come after it.
func (r *resource) settle() error {
	g := r.gpu
	// A placed target may share memory that is in use, and the program must clear it before it is drawn to.
	if g.library.Proton || r.isBuffer() || r.heap != nil && r.desc.Flags&(allowTarget|allowDepth) != 0 {
		return nil
	}
	q, err := g.arrivalQueue()
	if err != nil {
		return err
	}
	commands, err := g.newRecording(hostKind)
	if err != nil {
		return err
	}
	commands.tryUse(&r.object)
	commands.transition(r.host, allSubresources, d3d.D3D12_RESOURCE_STATE_COPY_DEST, d3d.D3D12_RESOURCE_STATE_COMMON)
	if err := commands.close(); err != nil { // which is too short for a helper
		commands.drop()
		return err
	}
	g.submit(q, step{lists: []*recording{commands}})
	return nil
}

// arrivalQueue is made for the first texture, and lasts as long as g.
func (g *gpu) arrivalQueue() (q *queue, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.arrivals == nil {
		if q, err = g.newQueue(); err != nil {
			return nil, err
		}
		g.arrivals = q
		g.run(q)
	}
	return g.arrivals, nil
}
