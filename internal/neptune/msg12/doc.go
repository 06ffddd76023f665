// Package msg12 has Direct3D 12's messages, as package msg has Direct3D 11's.
package msg12
