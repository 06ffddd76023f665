package qmp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nereid-gpu/nereid/internal/qapi"
)

// Error classes of QMP.
const (
	classGeneric         = "GenericError"
	classCommandNotFound = "CommandNotFound"
	classDeviceNotFound  = "DeviceNotFound"
)

// Error is a server's refusal of a command.
type Error struct {
	// Class is one of QMP's error classes, such as "DeviceNotFound".
	Class string `json:"class"`
	// Desc is for people; its wording may change.
	Desc string `json:"desc"`
}

func (e *Error) Error() string { return e.Desc }

func genericf(format string, args ...any) *Error {
	return &Error{classGeneric, fmt.Sprintf(format, args...)}
}

func missing(parameter string) error {
	return genericf("Parameter '%s' is missing", parameter)
}

type request struct {
	command   string
	arguments json.RawMessage
	id        json.RawMessage
}

// parseRequest returns the id, if there is one, even with an error.
func parseRequest(message []byte) (request, error) {
	if !utf8.Valid(message) {
		return request{}, genericf("JSON parse error: invalid UTF-8")
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(message, &members); err != nil {
		if json.Valid(message) {
			return request{}, errNotObject
		}
		return request{}, genericf("JSON parse error: %v", err)
	}
	r := request{arguments: members["arguments"], id: members["id"]}
	for name := range members {
		if name != "execute" && name != "arguments" && name != "id" {
			return r, genericf("QMP input member '%.60s' is unexpected", name)
		}
	}
	execute, ok := members["execute"]
	switch {
	case !ok:
		return r, genericf("QMP input lacks member 'execute'")
	case execute[0] != '"':
		return r, genericf("QMP input member 'execute' must be a string")
	case r.arguments != nil && r.arguments[0] != '{':
		return r, genericf("QMP input member 'arguments' must be an object")
	}
	err := json.Unmarshal(execute, &r.command)
	return r, err
}

// parseArguments decodes strictly, and words its errors as QEMU does.
func parseArguments[A any](arguments json.RawMessage) (args A, err error) {
	if arguments == nil {
		return args, nil
	}
	dec := json.NewDecoder(bytes.NewReader(arguments))
	dec.DisallowUnknownFields()
	if err = dec.Decode(&args); err == nil {
		return args, nil
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		expected := mismatch.Type.Kind().String()
		if mismatch.Type.Kind() == reflect.Slice {
			expected = "array"
		}
		return args, genericf("Invalid parameter type for '%s', expected: %s", mismatch.Field, expected)
	}
	if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return args, genericf("Parameter '%.60s' is unexpected", strings.Trim(name, `"`))
	}
	return args, genericf("Invalid parameter value: %.200s", err)
}

type greeting struct {
	QMP struct {
		Version      qapi.Version `json:"version"`
		Capabilities [0]string    `json:"capabilities"`
	} `json:"QMP"`
}

type response struct {
	Return json.RawMessage `json:"return,omitempty"`
	Error  *Error          `json:"error,omitempty"`
	ID     json.RawMessage `json:"id,omitempty"`
}

func newResponse(id, result json.RawMessage, err error) response {
	if err == nil {
		return response{Return: result, ID: id}
	}
	fault, ok := errors.AsType[*Error](err)
	if !ok {
		fault = genericf("%.4000s", err)
	}
	return response{Error: fault, ID: id}
}

type event struct {
	Event     string         `json:"event"`
	Data      qapi.EventData `json:"data"`
	Timestamp Timestamp      `json:"timestamp"`
}

// Timestamp is a time since 1970.
type Timestamp struct {
	Seconds      int64 `json:"seconds"`
	Microseconds int64 `json:"microseconds"`
}

func newEvent(name string, data qapi.EventData) event {
	now := time.Now()
	return event{name, data, Timestamp{now.Unix(), int64(now.Nanosecond() / 1000)}}
}
