package dxvk

import (
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
)

// Timeline tells when the GPU has finished a device's work. It is a private
// fence, because DXVK's wait has no time limit and so is safe only for a value
// whose signal is already queued.
type Timeline struct {
	context, fence com.Object
	semaphore      vulkan.Handle
	last           uint64
}

// NewTimeline makes a timeline for an ID3D11Device, and keeps the device alive
// until Close.
func NewTimeline(device com.Object) (*Timeline, error) {
	device5, hr := device.Query(d3d.ID3D11Device5.IID())
	if hr.Failed() {
		return nil, fmt.Errorf("the device has no fences: %w", hr.Err())
	}
	defer device5.Release()
	immediate := ImmediateContext(device)
	defer immediate.Release()
	context, hr := immediate.Query(d3d.ID3D11DeviceContext4.IID())
	if hr.Failed() {
		return nil, fmt.Errorf("the device cannot signal fences: %w", hr.Err())
	}
	var fence com.Object
	var err error
	semaphore := vulkan.CaptureSemaphore(func() { fence, err = createFence(device5) })
	if err != nil {
		context.Release()
		return nil, fmt.Errorf("creating a fence: %w", err)
	}
	return &Timeline{context: context, fence: fence, semaphore: semaphore}, nil
}

// next returns what the next Signal will signal. The caller holds the immediate context.
func (t *Timeline) next() vulkan.Signal {
	return vulkan.Signal{Semaphore: t.semaphore, Value: t.last + 1}
}

// Signal flushes the immediate context, which the caller must have to itself,
// and returns the value that stands for all its work so far.
func (t *Timeline) Signal() uint64 {
	t.last++
	t.context.Call(d3d.SlotID3D11DeviceContext4_Signal, uintptr(t.fence), uintptr(t.last))
	return t.last
}

// Wait sleeps until the GPU reaches a value that Signal returned. It needs no
// lock.
func (t *Timeline) Wait(value uint64) {
	t.fence.Call(d3d.SlotID3D11Fence_SetEventOnCompletion, uintptr(value), 0)
}

// Completed returns the last value that the GPU has reached. It needs no lock.
func (t *Timeline) Completed() uint64 {
	return uint64(t.fence.Call(d3d.SlotID3D11Fence_GetCompletedValue))
}

// Close frees the timeline. No Wait may be running.
func (t *Timeline) Close() {
	t.fence.Release()
	t.context.Release()
}
