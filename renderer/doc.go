// Package renderer is the protocol between the Nereid device and the plugins
// that render for it. docs/plugins.md gives the wire format and an example.
//
// A plugin calls [Inherited] (or [NewConn], if it listens on a socket of its
// own), then [Conn.Accept], and then handles each message that [Conn.Receive]
// returns. It exits when Receive fails.
//
// The device distrusts plugins, and ends one that breaks the protocol. A plugin
// may trust the framing of what the device sends, but the bytes of a [Submit]
// and all attached memory belong to a hostile guest.
//
// Structs here may gain fields, so name the fields in their literals.
package renderer

// Version is the newest protocol version that this package speaks. Every
// older one stays in service.
const Version = 1
