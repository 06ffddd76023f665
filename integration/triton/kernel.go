// Package triton replays what the Triton Windows driver sends to the device, from
// its start to a closed Direct3D program, and says what the screen must show.
//
// The sequences were read from the driver's source. They were not recorded from a
// running Windows.
package triton

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// replyRoom is the largest reply buffer that the driver offers.
const replyRoom = 4096

// kernel has the habits of the kernel driver. Like that driver it waits for few
// commands; unlike it, it remembers every failure.
type kernel struct {
	ctx    context.Context
	driver *frontend.Driver

	mu                  sync.Mutex
	fences              uint64
	resources, contexts ids
	places              map[uint64]uint64 // sizes of mapped blobs, by offset
	holders             map[uint32]int    // of each blob
	unwaited            []*frontend.Call
	err                 error
}

// ids hands out the lowest free id, so that a freed one comes back at once.
type ids map[uint32]bool

func (s ids) take() uint32 {
	id := uint32(1)
	for s[id] {
		id++
	}
	s[id] = true
	return id
}

func newKernel(ctx context.Context, driver *frontend.Driver) *kernel {
	return &kernel{ctx: ctx, driver: driver, resources: ids{}, contexts: ids{}, places: map[uint64]uint64{}, holders: map[uint32]int{}}
}

func (k *kernel) take(from ids) uint32 {
	k.mu.Lock()
	defer k.mu.Unlock()
	return from.take()
}

func (k *kernel) give(to ids, id uint32) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(to, id)
}

// place finds room in the window: the first that fits, from the middle on.
func (k *kernel) place(size uint64) uint64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	at := uint64(len(k.driver.Window())) / 2
	for moved := true; moved; {
		moved = false
		for offset, taken := range k.places {
			if offset < at+size && at < offset+taken {
				at, moved = offset+taken, true
			}
		}
	}
	k.places[at] = size
	return at
}

func plain(t gpu.Type, ctx uint32) gpu.Header { return gpu.Header{Type: t, CtxID: ctx} }

// fenced swaps the ids of each two fences, as a race inside the driver can.
func (k *kernel) fenced(t gpu.Type, ctx uint32) gpu.Header {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fences++
	return gpu.Header{Type: t, CtxID: ctx, Flags: gpu.FlagFence, FenceID: (k.fences + 1) ^ 1}
}

func (k *kernel) about(t gpu.Type, ctx, resource uint32) []byte {
	return frontend.Request(k.fenced(t, ctx), gpu.Resource{ResourceID: resource})
}

func (k *kernel) send(request []byte) *frontend.Call {
	return k.driver.Send(frontend.ControlQueue, request, replyRoom)
}

// post sends commands that nothing waits for.
func (k *kernel) post(requests ...[]byte) {
	for _, request := range requests {
		call := k.send(request)
		k.mu.Lock()
		k.unwaited = append(k.unwaited, call)
		k.mu.Unlock()
	}
}

// wait sends a command and returns the body of its reply.
func (k *kernel) wait(request []byte) []byte {
	body, err := k.send(request).Result(k.ctx)
	k.fail(err)
	return body
}

func (k *kernel) fail(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.err == nil {
		k.err = err
	}
}

func (k *kernel) failure() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

// settle waits for all that was posted, and returns the first failure so far.
func (k *kernel) settle() error {
	k.mu.Lock()
	calls := k.unwaited
	k.unwaited = nil
	k.mu.Unlock()
	for _, call := range calls {
		_, err := call.Result(k.ctx)
		k.fail(err)
	}
	return k.failure()
}

func (k *kernel) createContext(id, capset uint32, name string) {
	body := gpu.CtxCreate{ContextInit: capset}
	body.NameLen = uint32(copy(body.Name[:], name))
	k.post(frontend.Request(plain(gpu.CmdCtxCreate, id), body))
}

func (k *kernel) destroyContexts(pair [2]uint32) {
	for _, id := range pair {
		k.wait(gpu.Append(nil, k.fenced(gpu.CmdCtxDestroy, id)))
		k.give(k.contexts, id)
	}
}

// start is sequence A. It returns the size of the monitor.
func (k *kernel) start() (gpu.Rect, error) {
	const needed = gpu.FeatureVirgl | gpu.FeatureResourceBlob | gpu.FeatureContextInit
	if features := k.driver.Features(); features&(needed|gpu.FeatureEDID) != needed || k.driver.Window() == nil {
		return gpu.Rect{}, fmt.Errorf("features %#x and a window of %d bytes do not let the driver start", features, len(k.driver.Window()))
	}
	config, err := k.driver.Config()
	if err != nil {
		return gpu.Rect{}, err
	}
	infos, err := k.driver.Capsets(k.ctx)
	if err != nil {
		return gpu.Rect{}, err
	}
	listed := map[uint32]bool{}
	for _, info := range infos {
		listed[info.CapsetID] = true
	}
	if config.NumScanouts != 1 || !listed[capsetNeptune] || !listed[capsetVirgl] {
		return gpu.Rect{}, fmt.Errorf("the driver cannot use %d outputs with capsets %+v", config.NumScanouts, infos)
	}

	var edid gpu.EDID
	gpu.Decode(k.wait(frontend.Request(plain(gpu.CmdGetEDID, 0), gpu.GetEDID{})), &edid)
	var sum byte
	for _, b := range edid.Data[:128] {
		sum += b
	}
	if string(edid.Data[:8]) != "\x00\xff\xff\xff\xff\xff\xff\x00" || sum != 0 || edid.Size > 256 {
		k.fail(errors.New("the EDID is not one that the driver can read"))
	}

	var info gpu.DisplayInfo
	gpu.Decode(k.wait(gpu.Append(nil, plain(gpu.CmdGetDisplayInfo, 0))), &info)
	if info.Modes[0].Enabled == 0 {
		k.fail(errors.New("the monitor is unplugged"))
	}
	return info.Modes[0].Rect, k.failure()
}
