// The few parts of Vulkan 1.3 that this package uses, declared here so that it
// builds with no Vulkan headers. Only 64-bit hosts are supported, where every
// handle is pointer-sized.
#pragma once

#include <stdint.h>

typedef void *VkHandle;
typedef int32_t VkResult;

enum {
	VK_SUCCESS = 0,
	VK_INCOMPLETE = 5,
	VK_ERROR_OUT_OF_HOST_MEMORY = -1,
	VK_ERROR_OUT_OF_DEVICE_MEMORY = -2,
	VK_ERROR_MEMORY_MAP_FAILED = -5,
	VK_ERROR_FORMAT_NOT_SUPPORTED = -11,
	VK_ERROR_INVALID_EXTERNAL_HANDLE = -1000072003,

	ST_SUBMIT_INFO = 4,
	ST_MEMORY_ALLOCATE_INFO = 5,
	ST_FENCE_CREATE_INFO = 8,
	ST_BUFFER_CREATE_INFO = 12,
	ST_IMAGE_CREATE_INFO = 14,
	ST_COMMAND_POOL_CREATE_INFO = 39,
	ST_COMMAND_BUFFER_ALLOCATE_INFO = 40,
	ST_COMMAND_BUFFER_BEGIN_INFO = 42,
	ST_MEMORY_BARRIER = 46,
	ST_PHYSICAL_DEVICE_PROPERTIES_2 = 1000059001,
	ST_IMAGE_FORMAT_PROPERTIES_2 = 1000059003,
	ST_IMAGE_FORMAT_INFO_2 = 1000059004,
	ST_MEMORY_ALLOCATE_FLAGS_INFO = 1000060000,
	ST_EXTERNAL_IMAGE_FORMAT_INFO = 1000071000,
	ST_EXTERNAL_IMAGE_FORMAT_PROPERTIES = 1000071001,
	ST_EXTERNAL_BUFFER_INFO = 1000071002,
	ST_EXTERNAL_BUFFER_PROPERTIES = 1000071003,
	ST_ID_PROPERTIES = 1000071004,
	ST_EXTERNAL_MEMORY_BUFFER_CREATE_INFO = 1000072000,
	ST_EXTERNAL_MEMORY_IMAGE_CREATE_INFO = 1000072001,
	ST_EXPORT_MEMORY_ALLOCATE_INFO = 1000072002,
	ST_IMPORT_MEMORY_FD_INFO = 1000074000,
	ST_MEMORY_FD_PROPERTIES = 1000074001,
	ST_MEMORY_GET_FD_INFO = 1000074002,
	ST_MEMORY_DEDICATED_ALLOCATE_INFO = 1000127001,
	ST_IMAGE_FORMAT_LIST_CREATE_INFO = 1000147000,
	ST_IMPORT_MEMORY_HOST_POINTER_INFO = 1000178000,
	ST_MEMORY_HOST_POINTER_PROPERTIES = 1000178001,
	ST_EXTERNAL_MEMORY_HOST_PROPERTIES = 1000178002,
	ST_DRIVER_PROPERTIES = 1000196000,
	ST_MEMORY_BARRIER_2 = 1000314000,
	ST_IMAGE_MEMORY_BARRIER_2 = 1000314002,
	ST_DEPENDENCY_INFO = 1000314003,
	ST_COMMAND_BUFFER_SUBMIT_INFO = 1000314006,
	ST_DRM_PROPERTIES = 1000353000,

	DEVICE_TYPE_CPU = 4,
	LAYOUT_UNDEFINED = 0,
	LAYOUT_GENERAL = 1,
	LAYOUT_TRANSFER_SRC = 6,
	LAYOUT_TRANSFER_DST = 7,
	LAYOUT_PREINITIALIZED = 8,
	DESCRIPTOR_SAMPLED_IMAGE = 2,
	ASPECT_COLOR = 1,
	HANDLE_OPAQUE_FD = 0x1,
	HANDLE_HOST_ALLOCATION = 0x80,
	HANDLE_DMA_BUF = 0x200,
	FEATURE_DEDICATED_ONLY = 0x1,
	FEATURE_EXPORTABLE = 0x2,
	FEATURE_IMPORTABLE = 0x4,
	MEMORY_DEVICE_LOCAL = 0x1,
	MEMORY_HOST_VISIBLE = 0x2,
	MEMORY_HOST_COHERENT = 0x4,
	MEMORY_HOST_CACHED = 0x8,
	USAGE_TRANSFER = 0x3, // as source and as destination
	USAGE_CORE = 0x1ff, // every use of a buffer that needs no extension
	USAGE_TRANSFORM_FEEDBACK = 0x800,
	ALLOCATE_DEVICE_ADDRESS = 0x2,
	COMMANDS_SIMULTANEOUS_USE = 0x4,
	STAGE_TRANSFER = 0x1000,
	STAGE_HOST = 0x4000,
	STAGE_ALL_COMMANDS = 0x10000,
	ACCESS_TRANSFER = 0x1800, // reads and writes, as in the next two
	ACCESS_HOST = 0x6000,
	ACCESS_MEMORY = 0x18000,
	QUEUE_FAMILY_IGNORED = -1,
};

#define EXTENSION_HOST_MEMORY "VK_EXT_external_memory_host"
#define EXTENSION_DMA_BUF "VK_EXT_external_memory_dma_buf"
#define EXTENSION_MEMORY_FD "VK_KHR_external_memory_fd"

// VK_HEAD starts every structure that can be chained.
#define VK_HEAD uint32_t sType; const void *pNext

typedef struct { VK_HEAD; } VkBase;
typedef struct { char name[256]; uint32_t version; } VkExtensionProperties;

typedef struct {
	VK_HEAD;
	uint32_t apiVersion, driverVersion, vendorID, deviceID, deviceType;
	char deviceName[256];
	uint8_t pipelineCacheUUID[16];
	uint64_t limits[66];
} VkPhysicalDeviceProperties2;

typedef struct { VK_HEAD; uint8_t deviceUUID[16], driverUUID[16], luid[8]; uint32_t nodeMask, luidValid; } VkIDProperties;
typedef struct { VK_HEAD; uint32_t driverID; char name[256], info[256]; uint8_t conformance[4]; } VkDriverProperties;
typedef struct { VK_HEAD; uint32_t hasPrimary, hasRender; int64_t primary[2], render[2]; } VkDrmProperties;
typedef struct { VK_HEAD; uint64_t alignment; } VkExternalMemoryHostProperties;

typedef struct {
	uint32_t typeCount;
	struct { uint32_t flags, heap; } types[32];
	uint32_t heapCount;
	uint64_t heaps[16][2];
} VkMemoryProperties;

typedef struct {
	VK_HEAD;
	uint32_t flags, queueCount;
	const void *queues;
	uint32_t layerCount;
	const char *const *layers;
	uint32_t extensionCount;
	const char *const *extensions;
	const void *features;
} VkDeviceCreateInfo;

typedef struct {
	VK_HEAD;
	uint32_t flags, imageType, format, width, height, depth, mipLevels, arrayLayers;
	uint32_t samples, tiling, usage, sharingMode, queueFamilyCount;
	const uint32_t *queueFamilies;
	uint32_t initialLayout;
} VkImageCreateInfo;

typedef struct { VK_HEAD; uint32_t count; const uint32_t *formats; } VkImageFormatList;
typedef struct { VK_HEAD; uint32_t format, type, tiling, usage, flags; } VkImageFormatInfo2;

typedef struct {
	VK_HEAD;
	uint32_t maxWidth, maxHeight, maxDepth, maxMipLevels, maxArrayLayers, sampleCounts;
	uint64_t maxResourceSize;
} VkImageFormatProperties2;

// VkHandleTypes is the shape of every structure that holds handle types alone.
typedef struct { VK_HEAD; uint32_t handleTypes; } VkHandleTypes;
typedef struct { VK_HEAD; uint32_t features, exportFromImported, compatible; } VkExternalProperties;
typedef struct { VK_HEAD; uint32_t flags, usage, handleType; } VkExternalBufferInfo;
typedef struct { VK_HEAD; uint32_t flags; uint64_t size; uint32_t usage, sharingMode, queueFamilyCount; const uint32_t *queueFamilies; } VkBufferCreateInfo;
typedef struct { uint64_t size, alignment; uint32_t typeBits; } VkMemoryRequirements;
typedef struct { VK_HEAD; VkMemoryRequirements needs; } VkMemoryRequirements2;
typedef struct { VK_HEAD; const VkBufferCreateInfo *buffer; } VkDeviceBufferMemoryRequirements;
typedef struct { VK_HEAD; uint32_t flags, deviceMask; } VkMemoryAllocateFlagsInfo;
typedef struct { VK_HEAD; uint64_t size; uint32_t typeIndex; } VkMemoryAllocateInfo;
typedef struct { VK_HEAD; VkHandle image, buffer; } VkMemoryDedicatedAllocateInfo;
typedef struct { VK_HEAD; uint32_t handleType; int fd; } VkImportMemoryFdInfo;
typedef struct { VK_HEAD; VkHandle memory; uint32_t handleType; } VkMemoryGetFdInfo;
typedef struct { VK_HEAD; uint32_t handleType; void *pointer; } VkImportMemoryHostPointerInfo;
typedef struct { VK_HEAD; uint32_t typeBits; } VkImportProperties; // of a pointer or a descriptor
typedef struct { VK_HEAD; float constant, clamp, slope; } VkDepthBiasInfo;
typedef struct { uint32_t aspect, baseMip, mipCount, baseLayer, layerCount; } VkImageSubresourceRange;
typedef struct { VK_HEAD; uint32_t flags, queueFamily; } VkCommandPoolCreateInfo;
typedef struct { VK_HEAD; VkHandle pool; uint32_t level, count; } VkCommandBufferAllocateInfo;
typedef struct { VK_HEAD; uint32_t flags; const void *inheritance; } VkCommandBufferBeginInfo;
typedef struct { VK_HEAD; VkHandle commands; uint32_t deviceMask; } VkCommandBufferSubmitInfo;
typedef struct { VK_HEAD; VkHandle semaphore; uint64_t value, stages; uint32_t deviceIndex; } VkSemaphoreSubmitInfo;
typedef struct { VK_HEAD; uint64_t stagesAndAccess[4]; } VkMemoryBarrier2;
typedef struct { VK_HEAD; uint32_t from, to; } VkMemoryBarrier;
typedef struct { VK_HEAD; uint32_t flags; } VkFenceCreateInfo;

typedef struct {
	VK_HEAD;
	uint32_t waitCount;
	const void *waits, *waitStages;
	uint32_t commandCount;
	const VkHandle *commands;
	uint32_t signalCount;
	const void *signals;
} VkSubmitInfo;

typedef struct {
	uint64_t offset;
	uint32_t rowLength, imageHeight, aspect, mipLevel, baseLayer, layerCount;
	int32_t x, y, z;
	uint32_t width, height, depth;
} VkBufferImageCopy;

typedef struct {
	VK_HEAD;
	uint32_t flags, waitCount;
	const VkSemaphoreSubmitInfo *waits;
	uint32_t commandCount;
	const VkCommandBufferSubmitInfo *commands;
	uint32_t signalCount;
	const VkSemaphoreSubmitInfo *signals;
} VkSubmitInfo2;

typedef struct {
	VK_HEAD;
	uint64_t stagesAndAccess[4];
	uint32_t oldLayout, newLayout, queueFamilies[2];
	VkHandle image;
	VkImageSubresourceRange range;
} VkImageMemoryBarrier2;

typedef struct {
	VK_HEAD;
	uint32_t flags, memoryCount;
	const VkMemoryBarrier2 *memory;
	uint32_t bufferCount;
	const void *buffers;
	uint32_t imageCount;
	VkImageMemoryBarrier2 *images;
} VkDependencyInfo;

typedef struct {
	VK_HEAD;
	uint32_t access[2], oldLayout, newLayout, queueFamilies[2];
	VkHandle image;
	VkImageSubresourceRange range;
} VkImageMemoryBarrier;

typedef struct { uint32_t attachment, layout; } VkAttachmentReference;
typedef struct { uint32_t flags, format, samples, operations[4], initialLayout, finalLayout; } VkAttachmentDescription;

typedef struct {
	uint32_t flags, bindPoint, inputCount;
	VkAttachmentReference *inputs;
	uint32_t colourCount;
	VkAttachmentReference *colours, *resolves, *depth;
	uint32_t preservedCount;
	const uint32_t *preserved;
} VkSubpassDescription;

typedef struct {
	VK_HEAD;
	uint32_t flags, attachmentCount;
	VkAttachmentDescription *attachments;
	uint32_t subpassCount;
	const VkSubpassDescription *subpasses;
	uint32_t dependencyCount;
	const void *dependencies;
} VkRenderPassCreateInfo;

typedef struct {
	VK_HEAD;
	VkHandle set;
	uint32_t binding, first, count, type;
	struct { VkHandle sampler, view; uint32_t layout; } *images;
	const void *buffers, *bufferViews;
} VkWriteDescriptorSet;

_Static_assert(sizeof(VkImageMemoryBarrier) == 72, "VkImageMemoryBarrier");
_Static_assert(sizeof(VkSubpassDescription) == 72, "VkSubpassDescription");
_Static_assert(sizeof(VkWriteDescriptorSet) == 64, "VkWriteDescriptorSet");
_Static_assert(sizeof(VkPhysicalDeviceProperties2) == 840, "VkPhysicalDeviceProperties2");
_Static_assert(sizeof(VkMemoryProperties) == 520, "VkPhysicalDeviceMemoryProperties");
_Static_assert(sizeof(VkImageCreateInfo) == 88, "VkImageCreateInfo");
_Static_assert(sizeof(VkSubmitInfo2) == 64, "VkSubmitInfo2");
_Static_assert(sizeof(VkBufferImageCopy) == 56, "VkBufferImageCopy");
_Static_assert(sizeof(VkImageMemoryBarrier2) == 96, "VkImageMemoryBarrier2");

// VK_FUNCTIONS lists what is taken from the Vulkan loader, whose exports serve
// every instance and device.
#define VK_FUNCTIONS(F) \
	F(void *, GetInstanceProcAddr, VkHandle, const char *) \
	F(void *, GetDeviceProcAddr, VkHandle, const char *) \
	F(VkResult, EnumeratePhysicalDevices, VkHandle, uint32_t *, VkHandle *) \
	F(VkResult, EnumerateDeviceExtensionProperties, VkHandle, const char *, uint32_t *, VkExtensionProperties *) \
	F(void, GetPhysicalDeviceProperties2, VkHandle, VkPhysicalDeviceProperties2 *) \
	F(void, GetPhysicalDeviceMemoryProperties, VkHandle, VkMemoryProperties *) \
	F(VkResult, GetPhysicalDeviceImageFormatProperties2, VkHandle, const VkImageFormatInfo2 *, VkImageFormatProperties2 *) \
	F(VkResult, CreateDevice, VkHandle, const VkDeviceCreateInfo *, const void *, VkHandle *) \
	F(VkResult, CreateImage, VkHandle, const VkImageCreateInfo *, const void *, VkHandle *) \
	F(void, DestroyImage, VkHandle, VkHandle, const void *) \
	F(void, GetImageMemoryRequirements, VkHandle, VkHandle, VkMemoryRequirements *) \
	F(void, DestroyDevice, VkHandle, const void *) \
	F(void, GetPhysicalDeviceExternalBufferProperties, VkHandle, const VkExternalBufferInfo *, VkExternalProperties *) \
	F(VkResult, CreateBuffer, VkHandle, const VkBufferCreateInfo *, const void *, VkHandle *) \
	F(void, DestroyBuffer, VkHandle, VkHandle, const void *) \
	F(void, GetBufferMemoryRequirements, VkHandle, VkHandle, VkMemoryRequirements *) \
	F(void, GetDeviceBufferMemoryRequirements, VkHandle, const VkDeviceBufferMemoryRequirements *, VkMemoryRequirements2 *) \
	F(VkResult, BindBufferMemory, VkHandle, VkHandle, VkHandle, uint64_t) \
	F(VkResult, MapMemory, VkHandle, VkHandle, uint64_t, uint64_t, uint32_t, void **) \
	F(VkResult, CreateSemaphore, VkHandle, const void *, const void *, VkHandle *) \
	F(VkResult, CreateCommandPool, VkHandle, const VkCommandPoolCreateInfo *, const void *, VkHandle *) \
	F(void, DestroyCommandPool, VkHandle, VkHandle, const void *) \
	F(VkResult, AllocateCommandBuffers, VkHandle, const VkCommandBufferAllocateInfo *, VkHandle *) \
	F(VkResult, BeginCommandBuffer, VkHandle, const VkCommandBufferBeginInfo *) \
	F(VkResult, EndCommandBuffer, VkHandle) \
	F(void, CmdCopyImageToBuffer, VkHandle, VkHandle, uint32_t, VkHandle, uint32_t, const VkBufferImageCopy *) \
	F(void, CmdCopyBufferToImage, VkHandle, VkHandle, VkHandle, uint32_t, uint32_t, const VkBufferImageCopy *) \
	F(VkResult, AllocateMemory, VkHandle, const VkMemoryAllocateInfo *, const void *, VkHandle *) \
	F(void, FreeMemory, VkHandle, VkHandle, const void *) \
	F(VkResult, BindImageMemory, VkHandle, VkHandle, VkHandle, uint64_t) \
	F(VkResult, QueueSubmit2, VkHandle, uint32_t, const VkSubmitInfo2 *, VkHandle) \
	F(VkResult, GetQueryPoolResults, VkHandle, VkHandle, uint32_t, uint32_t, uint64_t, void *, uint64_t, uint32_t) \
	F(VkResult, QueueSubmit, VkHandle, uint32_t, const VkSubmitInfo *, VkHandle) \
	F(VkResult, CreateFence, VkHandle, const VkFenceCreateInfo *, const void *, VkHandle *) \
	F(VkResult, WaitForFences, VkHandle, uint32_t, const VkHandle *, uint32_t, uint64_t) \
	F(void, DestroyFence, VkHandle, VkHandle, const void *) \
	F(void, CmdFillBuffer, VkHandle, VkHandle, uint64_t, uint64_t, uint32_t) \
	F(void, CmdPipelineBarrier, VkHandle, uint32_t, uint32_t, uint32_t, uint32_t, const VkMemoryBarrier *, uint32_t, const void *, uint32_t, const void *) \
	F(void, CmdCopyImage, VkHandle, VkHandle, uint32_t, VkHandle, uint32_t, uint32_t, const void *) \
	F(void, CmdResolveImage, VkHandle, VkHandle, uint32_t, VkHandle, uint32_t, uint32_t, const void *) \
	F(void, CmdClearColorImage, VkHandle, VkHandle, uint32_t, const void *, uint32_t, const VkImageSubresourceRange *) \
	F(VkResult, CreateRenderPass, VkHandle, const VkRenderPassCreateInfo *, const void *, VkHandle *) \
	F(void, UpdateDescriptorSets, VkHandle, uint32_t, const VkWriteDescriptorSet *, uint32_t, const void *) \
	F(void, CmdSetDepthBias, VkHandle, float, float, float) \
	F(void, CmdPipelineBarrier2, VkHandle, const VkDependencyInfo *)

extern struct nereid_vulkan {
#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
	VK_FUNCTIONS(MEMBER)
#undef MEMBER
} nereid_vk;
