// Package scene holds small Direct3D 11 programs that check their own results: the demo, one
// scene for each family of features, and a compositor. They run on any virtio-gpu device that
// serves Neptune, from inside a guest or through the Go front end.
package scene

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
)

var scenes = []struct {
	name string
	play func(*stage)
}{
	{"demo", demo},
	{"instancing", instancing},
	{"blending", blending},
	{"depth-stencil", depthStencil},
	{"msaa", msaa},
	{"mipmaps", mipmaps},
	{"compressed", compressed},
	{"geometry", geometry},
	{"stream-output", streamOutput},
	{"tessellation", tessellation},
	{"compute", compute},
	{"indirect", indirect},
	{"queries", queries},
	{"fences", fences},
	{"dynamic", dynamic},
	{"deferred", deferred},
	{"resources", resources},
	{"updates", updates},
}

// Names lists the scenes that Run knows.
func Names() []string {
	var names []string
	for _, s := range scenes {
		names = append(names, s.name)
	}
	return names
}

// Run plays one scene off screen, and fails if any pixel or value differs from the one worked
// out on the CPU. It leaves the device as it found it.
func Run(device *client.Device, name string) error {
	for _, scene := range scenes {
		if scene.name == name {
			s := newStage(device)
			defer s.close()
			scene.play(s)
			if err := s.failure(); err != nil {
				return fmt.Errorf("scene %s: %w", name, err)
			}
			return nil
		}
	}
	return fmt.Errorf("there is no scene %q; choose from %s", name, strings.Join(Names(), ", "))
}

// WithDevice runs work on a Direct3D device in a context of its own.
func WithDevice(gpu vgpu.Device, options client.Options, work func(*client.Device) error) error {
	conn, err := client.Open(gpu, options)
	if err != nil {
		return err
	}
	device, err := conn.NewDevice()
	if err == nil {
		err = work(device)
		device.Close()
	}
	// A lost device fails the work and the closing alike; once is enough.
	if lost := conn.Err(); lost != nil && errors.Is(err, lost) {
		_ = conn.Close()
		return err
	}
	return errors.Join(err, conn.Close())
}
