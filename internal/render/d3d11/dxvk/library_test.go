package dxvk

import (
	"encoding/hex"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestOpen(t *testing.T) {
	gpu := library(t).GPU
	cache := t.TempDir()
	if slot := claimCacheSlot(cache); string(slot) != cache+"/dxvk-0" {
		t.Fatalf("the first renderer's cache is %q", slot)
	}
	for _, c := range []struct {
		name string
		env  []string
		want []string
	}{
		{"by name", []string{childGPU + "=" + strings.ToUpper(gpu.Name[1:6])}, []string{"opened " + gpu.String()}},
		{"by UUID", []string{childGPU + "=" + hex.EncodeToString(gpu.UUID[:])}, []string{"opened " + gpu.String()}},
		{"second cache slot", []string{childCache + "=" + cache}, []string{cache + "/dxvk-1"}},
		{"unknown name", []string{childGPU + "=Voodoo"}, []string{`no GPU matches "Voodoo"`, gpu.String()}},
		{"unknown UUID", []string{childGPU + "=01234567-0123-0123-0123-0123456789ab"}, []string{"no GPU matches", gpu.String()}},
		{"not a render node", []string{childGPU + "=/dev/null"}, []string{"no GPU matches", gpu.String()}},
		{"missing render node", []string{childGPU + "=/dev/dri/renderD999"}, []string{"no GPU matches", gpu.String()}},
		{"no DXVK", []string{childDir + "=" + t.TempDir()}, []string{"cannot load DXVK", "install libdxvk-d3d11-0", "--dxvk"}},
		{"no driver", []string{"VK_DRIVER_FILES=/none.json"}, []string{"no Vulkan device", "VK_DRIVER_FILES", "mesa-vulkan-drivers"}},
		{"leftover filter", []string{"DXVK_FILTER_DEVICE_NAME=Voodoo"}, []string{`DXVK_FILTER_DEVICE_NAME="Voodoo"`}},
		{"leftover filter and a choice", []string{"DXVK_FILTER_DEVICE_NAME=Voodoo", childGPU + "=" + gpu.Name}, []string{"opened " + gpu.String()}},
	} {
		t.Run(c.name, func(t *testing.T) {
			child := exec.CommandContext(t.Context(), "/proc/self/exe")
			child.Env = append(append(os.Environ(), childGPU+"="), c.env...)
			out, err := child.Output()
			for _, want := range c.want {
				if !strings.Contains(string(out), want) {
					t.Errorf("no %q in %q (%v)", want, out, err)
				}
			}
		})
	}
}

func TestDescribe(t *testing.T) {
	l := library(t)
	text, err := newDevice(t).Describe()
	if err != nil {
		t.Fatal(err)
	}
	t.Log(text)
	if software := strings.Contains(l.GPU.Name, "llvmpipe"); strings.Contains(text, "software rendering") != software {
		t.Errorf("software rendering is %v, but the description is %q", software, text)
	}
	if !strings.Contains(text, "displayed textures go through a twin in a memfd; shared textures go through GPU memory") {
		t.Errorf("the best routes were not taken: %q", text)
	}
}

func TestProgramPathIsOneThatDXVKsFixesMatch(t *testing.T) {
	for name, want := range map[string]string{
		"Game.exe": `C:\Game.exe`, `D:\x\Game.exe`: `C:\Game.exe`, "../../a\nb": `C:\a_b`, "": "", strings.Repeat("a", 200): "",
	} {
		if got := programPath(name); got != want {
			t.Errorf("%q gives %q, want %q", name, got, want)
		}
	}
}
