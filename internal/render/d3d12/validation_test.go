package d3d12

import (
	"fmt"
	"testing"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

func TestProgramsGiveTheDriverOnlyValidVulkan(t *testing.T) {
	testenv.UnderValidation(t, nil, "-test.skip=Hostile")
}

func TestHostileCallsGiveTheDriverOnlyKnownFaults(t *testing.T) {
	testenv.UnderValidation(t, map[string]bool{
		// These give a shader or a copy undefined values.
		"VUID-VkGraphicsPipelineCreateInfo-Input-07904":             true,
		"VUID-VkGraphicsPipelineCreateInfo-Input-08733":             true,
		"VUID-vkCmdDraw-maxFragmentDualSrcAttachments-09239":        true,
		"VUID-vkCmdDrawIndexed-maxFragmentDualSrcAttachments-09239": true,
		"VUID-vkCmdCopyBuffer-pRegions-00117":                       true,
		"VUID-vkCmdCopyBufferToImage-pRegions-00173":                true,
		// vkd3d does these for valid programs too.
		"VUID-VkGraphicsPipelineCreateInfo-pStages-06894":              true,
		"VUID-vkCmdBeginTransformFeedbackEXT-firstCounterBuffer-09630": true,
		"VUID-vkCmdEndQueryIndexedEXT-queryType-06696":                 true,
		// Stream output to memory that the processor sees lacks a flag of the buffer's.
		"VUID-vkCmdBindTransformFeedbackBuffersEXT-pBuffers-02360":  true,
		"VUID-vkCmdBeginTransformFeedbackEXT-pCounterBuffers-02372": true,
		"VUID-vkCmdEndTransformFeedbackEXT-pCounterBuffers-02380":   true,
		// See setRootView, settle and clip.
		"VUID-VkWriteDescriptorSet-descriptorType-00327": true,
		"VUID-vkCmdDraw-None-09600":                      true,
		"VUID-VkFramebufferCreateInfo-flags-04533":       true,
		"VUID-VkFramebufferCreateInfo-flags-04534":       true,
	}, "-test.run=HostileCallsNeverCrash", fmt.Sprint("-seed=", *firstSeed), fmt.Sprint("-seeds=", *seeds))
}
