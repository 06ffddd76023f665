package device_test

import (
	"slices"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestBlobsWithinTheLimitDoNotOverflowAStoppedRenderer(t *testing.T) {
	const blobs = 7000
	g, m := withMock(t, device.Limits{})
	p := g.start(m, 1)
	made := uint32(0)
	for ; made < blobs; made++ {
		if h, _ := g.send(hostBlob(1, made+1, 0, page)).wait(t); h.Type.Failed() {
			g.wantLog("limit on open files")
			t.Skipf("the limit on open files allows only %d blobs", made)
		}
		g.do(submit(1, 1))
	}
	for res := range made {
		g.do(unref(res + 1))
	}
	if limits := p.recount(); limits.Memory != g.Limits().ContextMemory || g.context(1).State != device.ContextRunning {
		t.Errorf("its last limits are %+v, and it is %+v", limits, g.context(1))
	}
}

// Linux creates and frees a 3D resource in no context, and attaches it to the program's.
func TestCreatesAndFreesEndNoNeighbour(t *testing.T) {
	create := create3D(1, gpu.FormatB8G8R8A8, 1, 1)
	backing := attachBacking(1, gpu.MemEntry{Addr: ramBase, Length: page})
	for name, c := range map[string]struct {
		first, round [][]byte
		want         device.ContextState
	}{
		"never attached": {nil, [][]byte{create, unref(1)}, device.ContextRunning},
		"attached":       {nil, [][]byte{create, attach(flooder, 1), detach(flooder, 1), unref(1)}, device.ContextHung},
		"with backing":   {nil, [][]byte{create, backing, attach(flooder, 1), unref(1)}, device.ContextHung},
		"backing alone": {
			[][]byte{create, attach(flooder, 1)},
			[][]byte{backing, named(gpu.CmdResourceDetachBacking, 0, 1)}, device.ContextHung,
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, p := withKeeper(t)
			limits := g.Limits()
			limits.Resources = 8
			g.SetLimits(limits)
			g.do(createContext(flooder, 2, "flooder"), submit(flooder, 0))
			g.do(c.first...)
			const submits = 20
			for i := range submits {
				g.do(submit(bystander, byte(i)))
				// Once its context has ended, a resource's backing is the kernel's business.
				for n := 0; n < 400 && (c.first == nil || g.context(flooder).State == device.ContextRunning); n++ {
					for _, command := range c.round {
						g.send(command)
					}
				}
			}
			if got := g.context(flooder); got.State != c.want {
				t.Errorf("the flooder is %s: %s", got.State, got.Cause)
			}
			g.send(fenced(submit(bystander), 1, 1))
			p.catchUp(submits)
			if got := g.context(bystander); got.State != device.ContextRunning {
				t.Errorf("the bystander is %s: %s", got.State, got.Cause)
			}
		})
	}
}

func TestResourcesThatAProgramUsedAreNotDropped(t *testing.T) {
	g, p := withKeeper(t)
	limits := g.Limits()
	limits.Resources = 8
	g.SetLimits(limits)
	churn := func() {
		for range 3000 {
			g.do(create3D(1, gpu.FormatB8G8R8A8, 1, 1), unref(1))
		}
	}
	churn()
	g.do(create3D(1, gpu.FormatB8G8R8A8, 7, 7), attach(bystander, 1), submit(bystander, 1), unref(1))
	churn()
	g.wantLog("freed resources are dropped")

	for receive[*renderer.CreateResource](p).Width != 7 {
		continue
	}
	var got []string
	for !slices.Contains(got, "destroy") {
		switch receive[renderer.Message](p).(type) {
		case *renderer.Bind:
			got = append(got, "bind")
		case *renderer.Submit:
			got = append(got, "submit")
		case *renderer.DestroyResource:
			got = append(got, "destroy")
		}
	}
	if !slices.Equal(got, []string{"bind", "submit", "destroy"}) {
		t.Errorf("after its creation came %v", got)
	}
}
