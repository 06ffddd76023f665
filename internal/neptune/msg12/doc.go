// Package msg12 has Direct3D 12's messages, as package msg has Direct3D 11's.
// Nereid can decode and print them, but serves none.
package msg12
