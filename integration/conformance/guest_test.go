package main

import (
	"debug/elf"
	"fmt"
	"image/color"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// inGuest are quick cases that between them reach each part of the wire.
var inGuest = strings.Fields(`
	test_immediate_context test_state_refcounting/11_0 test_private_data test_create_texture1d test_create_depthstencil_state
	test_device_removed_reason test_clear_state test_resource_map test_update_subresource test_copy_subresource_region_3d
	test_copy_subresource_region test_copy_subresource_region_1d test_initial_texture_data test_stream_output_resume
	test_dynamic_map_synchronization test_timestamp_query test_so_statistics_query test_deferred_context_rendering
	test_deferred_context_state test_deferred_context_map test_deferred_context_queries test_swapchain_views test_scissor
	test_vertex_id test_index_buffer_offset test_cs_uav_store test_atomic_instructions test_uav_counters
	test_dispatch_indirect test_quad_tessellation test_geometry_shader test_dual_source_blend test_render_a8 test_instanced_draw
`)

// inGuest12 are the same from vkd3d's tests.
var inGuest12 = strings.Fields(`
	test_create_device test_create_heap test_create_placed_resource test_depth_load test_root_signature_byte_code
	test_cpu_signal_fence test_gpu_signal_fence test_multithread_fence_wait test_multithread_command_queue_exec test_clear_render_target_view
	test_clear_depth_stencil_view test_draw_indexed_instanced test_scissor test_descriptor_tables test_map_placed_resources test_root_constants
	test_copy_descriptors test_graphics_compute_queue_synchronization test_multisample_rendering test_cs_uav_store
	test_query_occlusion test_query_timestamp test_copy_texture test_copy_buffer_texture test_geometry_shader test_vertex_shader_stream_output
`)

// TestLibraryInGuest boots a guest that has a C library, but no Vulkan and no DXVK.
func TestLibraryInGuest(t *testing.T) {
	library, own := buildOwn(t)
	files := cRuntime(t, own)
	for path, source := range map[string]string{
		"/lib/libdxvk_d3d11.so.0": library,
		"/bin/own":                own,
		"/bin/d3d11-tests":        filepath.Join(testenv.Step(t, "wine-suite"), "d3d11-tests"),
		"/bin/d3d12-tests":        filepath.Join(testenv.Step(t, "vkd3d-suite"), "d3d12-tests"),
	} {
		files[path] = read(t, source)
	}
	// It has DXVK's DXGI functions too, so any other library will do for that name.
	files["/lib/libdxvk_dxgi.so.0"] = files["/lib/libresolv.so.2"]
	files["/lib/libnereid-d3d12.so"] = files["/lib/libdxvk_d3d11.so.0"]
	v := vm.Start(t, vm.Config{Files: files})

	for suite, names := range map[string][]string{"d3d11-tests": inGuest, "d3d12-tests": inGuest12} {
		t.Run(suite, func(t *testing.T) {
			cases := v.Spawn(t, append([]string{suite}, names...)...)
			for range names {
				cases.Expect(t, " checks, ")
			}
			output := cases.Succeed(t)
			for _, name := range names {
				if !regexp.MustCompile(`(?m)^` + name + `: [1-9]\d* checks, 0 failed$`).MatchString(output) {
					t.Errorf("%s is not clean", name)
				}
			}
			t.Log(output)
		})
	}
	t.Run("present", func(t *testing.T) {
		program := v.Spawn(t, "own", "show")
		program.Expect(t, "presented")
		vm.Eventually(t, func() error {
			screen := v.Screendump(t)
			if size, pixel := screen.Rect.Size(), screen.RGBAAt(319, 199); size.X != 320 || size.Y != 200 || pixel != (color.RGBA{255, 188, 0, 255}) {
				return fmt.Errorf("the screen is %v, and its last pixel %v", size, pixel)
			}
			return nil
		})
		program.CloseInput(t)
		if output := program.Succeed(t); !strings.Contains(output, allHold) {
			t.Error(output)
		}
	})
}

// cRuntime returns the rig's C library, with its loader at the path that program names.
func cRuntime(t *testing.T, program string) map[string][]byte {
	t.Helper()
	file, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }() // it was only read
	loader, err := io.ReadAll(file.Section(".interp").Open())
	if err != nil {
		t.Fatal(err)
	}
	files := map[string][]byte{}
	for _, path := range []string{strings.TrimRight(string(loader), "\x00"), "/lib/libc.so.6", "/lib/libm.so.6", "/lib/libresolv.so.2"} {
		found, _ := filepath.Glob(filepath.Join(testenv.Step(t, "root"), "usr/lib/*-linux-gnu", filepath.Base(path))) // the pattern is well formed
		if len(found) == 0 {
			t.Fatalf("the rig has no %s", path)
		}
		files[path] = read(t, found[0])
	}
	return files
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
