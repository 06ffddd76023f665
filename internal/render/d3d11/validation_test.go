package d3d11

import (
	"testing"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

// These are the tests in which the renderer makes Vulkan calls of its own, or changes DXVK's.
func TestSharingGivesTheDriverOnlyValidVulkan(t *testing.T) {
	testenv.UnderValidation(t, map[string]bool{
		// DXVK picks this layout for any texture that has no bind flags.
		"VUID-VkImageMemoryBarrier2-oldLayout-01211": true,
	}, "-test.run=Shared|Bound|Twin|Blob")
}
