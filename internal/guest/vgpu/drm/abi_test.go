package drm

import (
	"encoding/binary"
	"testing"
)

// The kernel copies as many bytes as the request says, so a wrong size shifts or drops fields.
func TestArgumentsHaveTheKernelsSizes(t *testing.T) {
	for name, size := range map[string][2]int{
		"drm_version":                      {binary.Size(versionArg{}), 64},
		"drm_prime_handle":                 {binary.Size(primeArg{}), 12},
		"drm_virtgpu_execbuffer":           {binary.Size(execbufferArg{}), 40},
		"drm_virtgpu_get_caps":             {binary.Size(getCapsArg{}), 24},
		"drm_virtgpu_resource_create_blob": {binary.Size(createBlobArg{}), 48},
		"drm_mode_card_res":                {binary.Size(cardResourcesArg{}), 64},
		"drm_mode_crtc":                    {binary.Size(setCRTCArg{}), 104},
		"drm_mode_fb_cmd2":                 {binary.Size(addFB2Arg{}), 104},
	} {
		if size[0] != size[1] {
			t.Errorf("%s has %d bytes, want %d", name, size[0], size[1])
		}
	}
}
