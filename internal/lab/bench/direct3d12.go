package bench

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

func init() {
	register(60, "d3d12", inArena12(draws12Row))
	register(61, "gate", inArena12(gateRow))
}

// inArena12 is inArena for the program in baseline12/.
func inArena12(run func(context.Context, *arena) ([]Result, error)) func(context.Context, *Options) ([]Result, error) {
	return func(ctx context.Context, o *Options) ([]Result, error) {
		if _, err := exec.LookPath(o.Baseline + "12"); err != nil || o.VKD3D == "" {
			return nil, skip("it needs the C program for Direct3D 12, and vkd3d's folder as --vkd3d; \"make bench\" gives both")
		}
		return inArena(func(ctx context.Context, a *arena) ([]Result, error) {
			a.direct3D12 = true
			return run(ctx, a)
		})(ctx, o)
	}
}

func draws12Row(ctx context.Context, a *arena) ([]Result, error) {
	return a.hold(ctx, []contest{
		{name: "Direct3D 12: 5,000 draws on one thread", work: "draws:1", onGPU: 0.85},
		{name: "Direct3D 12: 5,000 draws on four threads", work: "draws:4", onGPU: 0.85},
	})
}

func gateRow(ctx context.Context, a *arena) ([]Result, error) {
	s, err := newSubmitter(a.machine.Driver)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := a.raceWith(ctx, s, "submit", 1)
	if err != nil {
		return nil, err
	}
	return latencies("A submission, to its gate in the used ring", ours, theirs), nil
}

// A submitter runs an empty list again and again, each time with a gate, as Triton does.
type submitter struct {
	gpu         *frontend.Driver
	client      *client.Client
	gates       *link.Ring
	queue       proxy.ID3D12CommandQueue
	list, fence d3d.ID
	last        uint64
}

func newSubmitter(gpu *frontend.Driver) (*submitter, error) {
	c, err := client.Open(gpu, client.Options{SyncCreation: true})
	if err != nil {
		return nil, err
	}
	s := &submitter{gpu: gpu, client: c}
	var device, queue, allocator d3d.ID
	hr := proxy.D3D12CreateDevice(c.Conn(), 0, d3d.D3D_FEATURE_LEVEL_11_0, d3d.ID3D12Device.IID(), &device)
	if d := c.AdoptDevice12(device); !hr.Failed() {
		hr = cmp.Or(
			d.CreateCommandQueue(new(d3d.D3D12_COMMAND_QUEUE_DESC), d3d.ID3D12CommandQueue.IID(), &queue),
			d.CreateFence(0, 0, d3d.ID3D12Fence.IID(), &s.fence),
			d.CreateCommandAllocator(d3d.D3D12_COMMAND_LIST_TYPE_DIRECT, d3d.ID3D12CommandAllocator.IID(), &allocator),
		)
		hr = cmp.Or(hr, d.CreateCommandList(0, d3d.D3D12_COMMAND_LIST_TYPE_DIRECT, allocator, 0, d3d.ID3D12GraphicsCommandList.IID(), &s.list))
	}
	if s.gates, err = c.Link().NewRing(); err != nil || hr.Failed() {
		return nil, errors.Join(err, c.Check(hr), c.Close())
	}
	s.queue = proxy.AsID3D12CommandQueue(c.Conn(), queue)
	proxy.AsID3D12GraphicsCommandList(c.Conn(), s.list).Close()
	return s, nil
}

func (s *submitter) play(ctx context.Context, duration time.Duration, _ uint32) (times Samples, err error) {
	for start := time.Now(); len(times) == 0 || time.Since(start) < duration; {
		submitted := time.Now()
		s.last++
		s.queue.ExecuteCommandLists(1, []d3d.ID{s.list})
		s.queue.Signal(s.fence, s.last)
		gate, err := s.gates.NewGate(uint64(s.fence), s.last)
		if err != nil {
			return nil, err
		}
		awaitUsedRing(ctx, s.gpu)
		times = append(times, float64(time.Since(submitted)))
		if err := gate.Wait(ctx); err != nil {
			return nil, err
		}
	}
	return times, nil
}

func (s *submitter) close() error { return s.client.Close() }
