package device

// These let tests work out what a renderer's process counts as.
const (
	ProcessReserve   = processReserve
	ProcessAllowance = processAllowance
)
