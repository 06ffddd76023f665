// Package bounds tests the real programs under a cap on their memory, past which the kernel ends them.
package bounds
