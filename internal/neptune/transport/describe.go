package transport

import (
	"encoding/json"
	"fmt"
)

type kind struct {
	name     string
	describe func(cmd []byte) ([]byte, error)
}

var kinds map[Type]kind

// The table is filled here because its functions name commands through it.
func init() {
	kinds = map[Type]kind{
		TypeSetReplyStream:      {"SET_REPLY_STREAM", describe[SetReplyStream]},
		TypeRingCreate:          {"RING_CREATE", describe[RingCreate]},
		TypeRingDestroy:         {"RING_DESTROY", describe[RingDestroy]},
		TypeRingNotify:          {"RING_NOTIFY", describe[RingNotify]},
		TypeRingWriteExtra:      {"RING_WRITE_EXTRA", describe[RingWriteExtra]},
		TypeRingWaitSeqno:       {"RING_WAIT_SEQNO", describe[RingWaitSeqno]},
		TypeSubmitVQSeqno:       {"SUBMIT_VQ_SEQNO", describe[SubmitVQSeqno]},
		TypeWaitVQSeqno:         {"WAIT_VQ_SEQNO", describe[WaitVQSeqno]},
		TypeWaitPeer:            {"WAIT_PEER", describe[WaitPeer]},
		TypeRelease:             {"COM_RELEASE", describeRelease},
		TypeQueryInterface:      {"COM_QUERY_INTERFACE", describe[QueryInterface]},
		TypeGetShaderIdentifier: {"GET_SHADER_IDENTIFIER", describe[GetShaderIdentifier]},
		TypeUpdate:              {"RESOURCE_UPDATE", describeUpdate},
		TypeMap:                 {"RESOURCE_MAP", describe[Map]},
		TypeUnmap:               {"RESOURCE_UNMAP", describe[Unmap]},
		TypeExecuteStream:       {"EXECUTE_CMD_STREAM", describe[ExecuteStream]},
		TypeCreateHeap:          {"CREATE_HEAP_FROM_SHMEM", describe[CreateHeap]},
		TypeBindBuffer:          {"BIND_D3D11_BUFFER_SHMEM", describe[BindBuffer]},
		TypeExportBlob:          {"SHARED_EXPORT_BLOB", describe[ExportBlob]},
		TypeOpenResource:        {"SHARED_OPEN_RES", describe[OpenResource]},
		TypeEventRegister:       {"EVENT_REGISTER", describe[EventRegister]},
		TypeEventArm:            {"EVENT_ARM_FENCE", describe[EventArm]},
		TypeEventRelease:        {"EVENT_RELEASE", describe[EventRelease]},
		TypeGateWait:            {"EVENT_GATE_WAIT", describe[GateWait]},
		TypeRegisterQuery:       {"FEEDBACK_REGISTER_QUERY", describe[RegisterQuery]},
		TypeUnregisterQuery:     {"FEEDBACK_UNREGISTER_QUERY", describe[UnregisterQuery]},
		TypeRegisterFence:       {"FEEDBACK_REGISTER_FENCE", describe[RegisterFence]},
	}
}

// Describe decodes one whole transport command into its name and a JSON object
// of its fields.
func Describe(cmd []byte) (name string, args json.RawMessage, err error) {
	h, cmd, _, err := Next(cmd)
	if err != nil {
		return "", nil, err
	}
	k, ok := kinds[h.Type]
	if !ok {
		return "", nil, fmt.Errorf("%v is not a transport command", h.Type)
	}
	args, err = k.describe(cmd)
	return k.name, args, err
}

func describe[B Body](cmd []byte) ([]byte, error) {
	body, err := Decode[B](cmd)
	if err != nil {
		return nil, err
	}
	return json.Marshal(body)
}

func describeRelease(cmd []byte) ([]byte, error) {
	waits, err := DecodeRelease(nil, cmd)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Waits []Seqno `json:"waits"`
	}{waits})
}

func describeUpdate(cmd []byte) ([]byte, error) {
	u, _, err := DecodeUpdate(cmd, uint32(len(cmd)))
	if err != nil {
		return nil, err
	}
	return json.Marshal(u)
}
