package doctor

import (
	"cmp"
	"os"
	"regexp"
	"strings"
)

// Need is something that the host's distribution provides.
type Need string

// Each value is the need's description, for a distribution whose packages are not known.
const (
	VulkanDriver  Need = "the Vulkan loader and your GPU's Vulkan 1.3 driver"
	Virglrenderer Need = "virglrenderer 1.0 or later, with its render server"
)

// distribution knows one family's package manager and names. The zero value knows none.
type distribution struct {
	install  string
	packages map[Need]string
}

// distributions is keyed by the words that os-release(5) has in ID and ID_LIKE.
var distributions = map[string]distribution{
	"debian": {"apt install", map[Need]string{VulkanDriver: "libvulkan1 mesa-vulkan-drivers", Virglrenderer: "libvirglrenderer1 virgl-server"}},
	"fedora": {"dnf install", map[Need]string{VulkanDriver: "vulkan-loader mesa-vulkan-drivers", Virglrenderer: "virglrenderer"}},
	// Red Hat's enterprise family has no virglrenderer.
	"rhel": {"dnf install", map[Need]string{VulkanDriver: "vulkan-loader mesa-vulkan-drivers"}},
	"arch": {"pacman -S", map[Need]string{VulkanDriver: "vulkan-icd-loader vulkan-radeon vulkan-intel", Virglrenderer: "virglrenderer"}},
	"suse": {"zypper install", map[Need]string{VulkanDriver: "libvulkan1 libvulkan_radeon libvulkan_intel", Virglrenderer: "libvirglrenderer1"}},
}

var familyLine = regexp.MustCompile(`(?m)^ID(_LIKE)?=["']?([^"'\n]*)`)

func distributionOf(osRelease string) distribution {
	var id, like string
	for _, m := range familyLine.FindAllStringSubmatch(osRelease, -1) {
		if m[1] == "" {
			id = m[2]
		} else {
			like = m[2]
		}
	}
	for family := range strings.FieldsSeq(id + " " + like) {
		if d, ok := distributions[family]; ok {
			return d
		}
	}
	return distribution{}
}

func hostDistribution() distribution {
	text, _ := os.ReadFile("/etc/os-release") // Without it, cures name no packages.
	return distributionOf(string(text))
}

// Install returns the cure for a need that is not met, in the words of this host's distribution.
func Install(need Need) string { return hostDistribution().cure(need) }

func (d distribution) cure(need Need) string {
	cure := "install " + string(need)
	if d.packages[need] != "" {
		cure = "run 'sudo " + d.install + " " + d.packages[need] + "'"
	}
	if need == VulkanDriver {
		cure += " (an NVIDIA GPU needs NVIDIA's own driver), and see GPU access above"
	}
	return cure
}

// cureFor replaces the cure in a renderer's message, since a renderer cannot tell which distribution it runs on.
func (d distribution) cureFor(r Result) string {
	if !strings.HasPrefix(r.Cure, "install ") {
		return r.Cure
	}
	var cure string
	switch cause, _, _ := strings.Cut(r.Detail, "\n"); {
	case strings.Contains(cause, "DXVK") && r.Status == Fail:
		// Few distributions package DXVK's native libraries.
		cure = "use Nereid's release archive or its package nereid-dxvk, which have DXVK (see docs/install.md), or name DXVK's folder with --dxvk"
	case strings.Contains(cause, "virglrenderer") && r.Status == Fail:
		cure = d.cure(Virglrenderer)
	case strings.Contains(r.Cure, "mesa-vulkan-drivers"), strings.Contains(r.Cure, "libvulkan1"):
		cure = d.cure(VulkanDriver)
	}
	return cmp.Or(cure, r.Cure)
}
