// Package frontend plays QEMU and the guest's kernel driver, so that the device
// can be used with no VM.
//
// A Driver speaks virtio-gpu over a Transport. Conn is the transport that is a
// vhost-user front end, with a Screen for a display; package pci is the one that
// owns a real device from inside a guest. Launch starts a back end as a process
// and joins all three.
package frontend
