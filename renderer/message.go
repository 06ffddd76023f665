package renderer

// A Message is a pointer to one of this package's message structs. Sending one
// leaves its files open; the receiver of one owns its files.
type Message interface {
	// code lists the message's fields in wire order, and returns its type.
	code(c *coder) messageType
}

type messageType uint32

// Messages from the device have the low numbers.
const (
	typeSetup messageType = iota + 1
	typeCreateContext
	typeDestroyContext
	typeSetLimits
	typeAttach
	typeDetach
	typeSubmit
	typeFence
	typeExported
	typeCopy
	typeStartTrace
	typeStopTrace
	typePing
	typeAddRAM
	typeCreateResource
	typeCreateBlob
	typeLend
	typeBind
	typeDestroyResource
	typeSetBacking
	typeTransfer
	typeAccess
	typeRecounted
	typeTurn
	typeSettle
	typeFreeze
	typeThaw
	typeSave
	typeRestore
	typeSaveTexture
	typeRestoreTexture
)

// Messages from a plugin start at 256.
const (
	typeHello messageType = iota + 256
	typeFault
	typeRetire
	typeExport
	typeWithdraw
	typeMark
	typeLimitReached
	typeCopied
	typeTraceEnded
	typePong
	typeBlobCreated
	typeHold
	typeRelease
	typeRecount
	typeAskTurn
	typeSettled
	typeLock
	typeKeep
	typeDone
)

// Limits on single fields.
const (
	// MaxSubmit is the most data that one Submit carries.
	MaxSubmit = 64 << 20

	maxText        = 4096
	maxCapsets     = 32
	maxCapsetData  = 4072 // Windows' 4 KiB response buffer, less the header
	maxCallNames   = 4096
	maxDescription = 1024
)

// maxBody bounds what a header can make the receiver allocate.
func (t messageType) maxBody() uint32 {
	switch t {
	case typeSubmit:
		return MaxSubmit + 4096
	case typeSetBacking:
		return 12*MaxRanges + 4096
	case typeHello:
		return 1 << 20
	default:
		return shortBody
	}
}

var newMessage = map[messageType]func() Message{
	typeSetup:           func() Message { return new(Setup) },
	typeCreateContext:   func() Message { return new(CreateContext) },
	typeDestroyContext:  func() Message { return new(DestroyContext) },
	typeSetLimits:       func() Message { return new(SetLimits) },
	typeAttach:          func() Message { return new(Attach) },
	typeDetach:          func() Message { return new(Detach) },
	typeSubmit:          func() Message { return new(Submit) },
	typeFence:           func() Message { return new(Fence) },
	typeExported:        func() Message { return new(Exported) },
	typeCopy:            func() Message { return new(Copy) },
	typeStartTrace:      func() Message { return new(StartTrace) },
	typeStopTrace:       func() Message { return new(StopTrace) },
	typePing:            func() Message { return new(Ping) },
	typeHello:           func() Message { return new(Hello) },
	typeFault:           func() Message { return new(Fault) },
	typeRetire:          func() Message { return new(Retire) },
	typeExport:          func() Message { return new(Export) },
	typeWithdraw:        func() Message { return new(Withdraw) },
	typeMark:            func() Message { return new(Mark) },
	typeLimitReached:    func() Message { return new(LimitReached) },
	typeCopied:          func() Message { return new(Copied) },
	typeTraceEnded:      func() Message { return new(TraceEnded) },
	typePong:            func() Message { return new(Pong) },
	typeAddRAM:          func() Message { return new(AddRAM) },
	typeCreateResource:  func() Message { return new(CreateResource) },
	typeCreateBlob:      func() Message { return new(CreateBlob) },
	typeLend:            func() Message { return new(Lend) },
	typeBind:            func() Message { return new(Bind) },
	typeDestroyResource: func() Message { return new(DestroyResource) },
	typeSetBacking:      func() Message { return new(SetBacking) },
	typeTransfer:        func() Message { return new(Transfer) },
	typeAccess:          func() Message { return new(Access) },
	typeBlobCreated:     func() Message { return new(BlobCreated) },
	typeHold:            func() Message { return new(Hold) },
	typeRelease:         func() Message { return new(Release) },
	typeRecount:         func() Message { return new(Recount) },
	typeRecounted:       func() Message { return new(Recounted) },
	typeAskTurn:         func() Message { return new(AskTurn) },
	typeTurn:            func() Message { return new(Turn) },
	typeSettle:          func() Message { return new(Settle) },
	typeLock:            func() Message { return new(Lock) },
	typeSettled:         func() Message { return new(Settled) },
	typeFreeze:          func() Message { return new(Freeze) },
	typeThaw:            func() Message { return new(Thaw) },
	typeKeep:            func() Message { return new(Keep) },
	typeSave:            func() Message { return new(Save) },
	typeRestore:         func() Message { return new(Restore) },
	typeSaveTexture:     func() Message { return new(SaveTexture) },
	typeRestoreTexture:  func() Message { return new(RestoreTexture) },
	typeDone:            func() Message { return new(Done) },
}
