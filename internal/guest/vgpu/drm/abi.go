package drm

// Request numbers of the kernel's drm.h and virtgpu_drm.h.
const (
	nrVersion         = 0x00
	nrGEMClose        = 0x09
	nrPrimeHandleToFD = 0x2d
	nrPrimeFDToHandle = 0x2e

	nrMap                = 0x41
	nrExecbuffer         = 0x42
	nrGetParam           = 0x43
	nrResourceInfo       = 0x45
	nrGetCaps            = 0x49
	nrResourceCreateBlob = 0x4a
	nrContextInit        = 0x4b

	nrModeGetResources = 0xa0
	nrModeSetCRTC      = 0xa2
	nrModeRmFB         = 0xaf
	nrModeAddFB2       = 0xb8
)

// VIRTGPU_PARAM_*.
const (
	param3DFeatures        = 1
	paramCapsetQueryFix    = 2
	paramResourceBlob      = 3
	paramHostVisible       = 4
	paramContextInit       = 6
	paramSupportedCapsets  = 7
	paramExplicitDebugName = 8
)

// VIRTGPU_CONTEXT_PARAM_*.
const (
	contextParamCapsetID  = 1
	contextParamNumRings  = 2
	contextParamDebugName = 4
)

const (
	execFenceFDOut = 2
	execRingIdx    = 4

	blobMemHost3D     = 2
	blobFlagMappable  = 1
	blobFlagShareable = 2

	fourccXRGB8888 = 'X' | 'R'<<8 | '2'<<16 | '4'<<24
)

type versionArg struct {
	_             [3]int32
	_             uint32
	nameLen, name uint64
	_             [4]uint64
}

type gemCloseArg struct{ handle, _ uint32 }

type primeArg struct {
	handle, flags uint32
	fd            int32
}

type mapArg struct {
	offset    uint64
	handle, _ uint32
}

type execbufferArg struct {
	flags, size uint32
	command     uint64
	_           uint64
	_           uint32
	fenceFD     int32
	ringIdx     uint32
	_           uint32
}

// paramArg is both drm_virtgpu_getparam and drm_virtgpu_context_set_param.
type paramArg struct{ param, value uint64 }

type resourceInfoArg struct{ handle, resourceID, _, _ uint32 }

type getCapsArg struct {
	id, _   uint32
	addr    uint64
	size, _ uint32
}

type createBlobArg struct {
	mem, flags, handle, resourceID uint32
	size                           uint64
	_                              [2]uint64
	blobID                         uint64
}

type contextInitArg struct {
	count, _ uint32
	params   uint64
}

type cardResourcesArg struct {
	_, crtcs, connectors, _         uint64
	_, crtcCount, connectorCount, _ uint32
	_                               [4]uint32
}

type modeInfo struct {
	clock                                     uint32
	hDisplay, hSyncStart, hSyncEnd, hTotal, _ uint16
	vDisplay, vSyncStart, vSyncEnd, vTotal, _ uint16
	refresh, _, _                             uint32
	_                                         [32]byte
}

type setCRTCArg struct {
	connectors                                   uint64
	connectorCount, crtc, fb, _, _, _, modeValid uint32
	mode                                         modeInfo
}

type addFB2Arg struct {
	fb, width, height, format, _ uint32
	handles, pitches, offsets    [4]uint32
	_                            uint32
	_                            [4]uint64
}
