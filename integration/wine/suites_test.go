package wine

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

// quickCases are those of Wine's that "make test" runs. Between them they reach each file of the DLLs.
var quickCases = strings.Fields(`
	test_private_data test_getdc test_swapchain_views test_deferred_context_rendering test_create_texture2d test_resource_map
	test_adapter_luid test_output test_find_closest_matching_mode test_swapchain_window_styles test_frame_latency_event
	test_clear_state test_draw_depth_only
`)

// exceptions are the cases that are clean on DXVK and not through Nereid, with their causes.
var exceptions = map[string]string{
	"dxgi/test_output_ownership": "a monitor always belongs to the guest's desktop, so TakeOwnership fails",
}

var (
	caseLine    = regexp.MustCompile(`(?m)^case (\S+)$`)
	summaryLine = regexp.MustCompile(`(\d+) tests executed \(.*, (\d+) failures?\)`)
)

// isClean reports whether a case of Wine's ran to its end, made checks, and failed none.
func isClean(output string, status int) bool {
	summary := summaryLine.FindStringSubmatch(output)
	return status == 0 && summary != nil && summary[1] != "0" && summary[2] == "0"
}

func tail(output string) string { return output[max(0, len(output)-3000):] }

func TestWinesOwnTests(t *testing.T) {
	d := newDesktop(t)
	for _, dll := range []string{"d3d11", "dxgi", "d3d10core"} {
		t.Run(dll, func(t *testing.T) {
			path := filepath.Join(testenv.Step(t, "wine-dll-tests"), dll+"-tests.exe")
			var names []string
			for _, match := range caseLine.FindAllStringSubmatch(d.succeed(t, "wine", path), -1) {
				// DXVK, which is the baseline, has no Direct3D 12.
				if name := match[1]; !slices.Contains(names, name) && !strings.Contains(name, "d3d12") && (*all || slices.Contains(quickCases, name)) {
					names = append(names, name)
				}
			}
			var clean, both int
			for _, name := range names {
				t.Run(name, func(t *testing.T) {
					p := program{path: path, env: []string{"CASE=" + name}}
					baseline, _ := d.launch(t, onDXVK, p, "timeout", "--kill-after=5", "2m")
					if output, status := d.outputOf(t, baseline); !isClean(output, status) || !strings.Contains(output, "DXVK: ") {
						t.Log(name, "is not clean on DXVK")
						return
					}
					clean++
					switch output, status := d.run(t, onNereid, p, "4m"); {
					case isClean(output, status):
						both++
					case exceptions[dll+"/"+name] != "":
						t.Log("listed:", exceptions[dll+"/"+name])
					default:
						t.Errorf("it is clean on DXVK, and ends with status %d through Nereid:\n%s", status, tail(output))
					}
				})
			}
			if t.Logf("%d of %d cases are clean on DXVK, and %d of those through Nereid", clean, len(names), both); clean == 0 {
				t.Error("nothing was compared")
			}
		})
	}
}

// comparePasses requires each test that passes on DXVK to pass through Nereid. The first group of
// passed matches the name of such a test.
func comparePasses(t *testing.T, p program, passed *regexp.Regexp) {
	t.Helper()
	d, outputs := newDesktop(t), map[side]string{}
	for _, on := range []side{onDXVK, onNereid} {
		outputs[on], _ = d.run(t, on, p, "20m")
	}
	names := func(on side) (names []string) {
		for _, match := range passed.FindAllStringSubmatch(outputs[on], -1) {
			names = append(names, match[1])
		}
		return names
	}
	want, got := names(onDXVK), names(onNereid)
	missing := slices.DeleteFunc(slices.Clone(want), func(name string) bool { return slices.Contains(got, name) })
	summary := fmt.Sprintf("%d tests pass on DXVK, and %d of those through Nereid", len(want), len(want)-len(missing))
	if t.Log(summary); len(want) == 0 || len(missing) > 0 {
		t.Errorf("%s, but not %v\non DXVK:\n%s\nthrough Nereid:\n%s", summary, missing, tail(outputs[onDXVK]), tail(outputs[onNereid]))
	}
}

var passedInGo = regexp.MustCompile(`(?m)^--- PASS: (\S+)`)

func needAll(tb testing.TB) {
	tb.Helper()
	if !*all {
		tb.Skip(`it is part of "make wine-test"`)
	}
}

func TestEbitengine(t *testing.T) {
	needAll(t)
	// The skipped test has some 14,000 ways to blend, and in Direct3D 12 a software driver compiles each.
	for version, skipped := range map[string]string{"11": "", "12": "TestImageBlendFactor"} {
		t.Run("Direct3D "+version, func(t *testing.T) {
			comparePasses(t, program{
				path: filepath.Join(testenv.Step(t, "wine-ebitengine"), "ebitengine-tests.exe"), args: []string{"-test.v", "-test.skip=" + skipped},
				onlyOurs: []string{"EBITENGINE_DIRECTX=version=" + version},
			}, passedInGo)
		})
	}
}

func TestGio(t *testing.T) {
	needAll(t)
	dir := testenv.Step(t, "wine-gio")
	comparePasses(t, program{path: filepath.Join(dir, "gio-tests.exe"), args: []string{"-test.v"}, dir: dir}, passedInGo)
}

func TestSDL(t *testing.T) {
	needAll(t)
	comparePasses(t, program{
		path: filepath.Join(testenv.Step(t, "wine-sdl"), "testautomation.exe"),
		args: []string{"--filter", "Render"}, env: []string{"SDL_RENDER_DRIVER=direct3d11", "SDL_AUDIODRIVER=dummy"},
	}, regexp.MustCompile(`>>> Test '(\w+)': Passed`))
}
