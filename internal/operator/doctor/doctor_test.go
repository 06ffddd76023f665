package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"testing/fstest"
)

func expect(t *testing.T, name, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("%s: %s is not in:\n%s", name, pattern, got)
	}
}

func TestCuresSuitTheDistribution(t *testing.T) {
	noLoader := Result{"d3d11", Fail, "no Vulkan loader (not found)", "install libvulkan1"}
	noVirgl := Result{"virgl", Fail, "cannot load virglrenderer: not found", "install version 1.0 or later (Debian and Ubuntu: libvirglrenderer1)"}
	for _, c := range []struct {
		osRelease string
		result    Result
		want      string
	}{
		{"ID=debian\n", noLoader, "apt install libvulkan1 mesa"},
		{"VERSION_ID=22\nID=linuxmint\nID_LIKE=\"ubuntu debian\"\n", noVirgl, "apt install libvirglrenderer1"},
		{"ID=fedora", noLoader, "dnf install vulkan-loader"},
		{"ID_LIKE=\"rhel centos fedora\"\nID=\"rocky\"", noVirgl, "^install virglrenderer 1.0"},
		{"ID=manjaro\nID_LIKE=arch", noLoader, "pacman -S vulkan-icd-loader"},
		{"ID='opensuse-tumbleweed'\nID_LIKE='opensuse suse'", noLoader, "zypper install"},
		{"ID=nixos", noLoader, "^install the Vulkan loader"},
		{"ID=debian", Result{"d3d11", Fail, "cannot load DXVK (not found)", "install libdxvk-d3d11-0"}, "^use Nereid's release archive"},
		{"ID=fedora", Result{"d3d11", Fail, "DXVK found no Vulkan device", "unset DXVK_FILTER_DEVICE_NAME"}, "^unset"},
	} {
		expect(t, c.osRelease, distributionOf(c.osRelease).cureFor(c.result), c.want)
	}
}

func TestSharedMemorysLossesAreNamed(t *testing.T) {
	for _, c := range []struct {
		shmem, ksm string
		hugePages  bool
		want       string
	}{
		{"always within_size advise [never] deny force\n", "0\n", false, `^\[warn.*\n.*echo advise \| sudo tee /sys/kernel/mm/transparent_hugepage/shmem_enabled.*\n\]$`},
		{"always within_size [advise] never deny force\n", "1\n", false, `^\[ok.*\n warn.*KSM`},
		{"[never]", "1", true, `^\[ok.*reserved huge pages\n\]$`},
	} {
		root := fstest.MapFS{shmemSetting: {Data: []byte(c.shmem)}, ksmSetting: {Data: []byte(c.ksm)}}
		expect(t, c.shmem, fmt.Sprint(memoryResults(root, Config{HugePages: c.hugePages})), c.want)
	}
}

func TestCureFollowsTheDomainsState(t *testing.T) {
	const name = "doctor-test-domain"
	for file, want := range map[string]string{
		"unrelated":                           `cure: start the domain`,
		"libvirt/qemu/run/" + name + ".pid":   `cure: the domain is running without it; shut the guest down`,
		"libvirt/qemu/save/" + name + ".save": `cure: the domain is saved`,
	} {
		dir := t.TempDir()
		t.Setenv("XDG_CONFIG_HOME", dir)
		t.Setenv("XDG_RUNTIME_DIR", dir)
		for _, path := range []string{file, "libvirt/qemu/" + name + ".xml"} {
			path = filepath.Join(dir, path)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(`<domain><cputune><emulatorpin cpuset='0'/></cputune><devices/></domain>`), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		owner := OwnerOf(name)
		expect(t, file, fmt.Sprint(checkRunning(t.Context(), Config{VM: name, State: owner.Domain.State})), want)
		expect(t, file, fmt.Sprint(owner.Results(name)), `(?s)emulatorpin.*SSE4.2.*run: nereid libvirt enable \S+ --connect=qemu:///session`)
	}
}
