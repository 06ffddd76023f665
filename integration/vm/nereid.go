package vm

import (
	"testing"

	"github.com/nereid-gpu/nereid/qmp"
)

// Ask runs a command on the QMP socket of a nereid, such as VM.NereidQMP, and returns its result.
func Ask[Result, Args any](tb testing.TB, socket, command string, args Args) Result {
	tb.Helper()
	client, err := qmp.Dial(tb.Context(), socket)
	if err != nil {
		tb.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	result, err := qmp.Call[Result](tb.Context(), client, command, args)
	if err != nil {
		tb.Fatal(err)
	}
	return result
}
