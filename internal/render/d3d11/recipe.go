package d3d11

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// A recipe is a call that can be made again. The first of its names is its target, if it has one.
type recipe struct {
	// command is nil for a texture that was opened.
	command []byte
	names   []name
	// results has the ids that it minted, for the objects that were new.
	results []name
}

// A setting is a call that has changed an object for good. It replaces an earlier one with the same key.
type setting struct {
	key string
	*recipe
}

// memory says what a save needs to remember of a method.
type memory uint8

const (
	// makes is for a method whose results would be the same objects if it were called again.
	makes memory = iota + 1
	sets
	// recorded is for a method that a deferred context records.
	recorded
)

var remembered = sync.OnceValue(func() map[transport.Type]memory {
	patterns := map[memory]*regexp.Regexp{
		makes: regexp.MustCompile(`^D3D11CreateDevice|^CreateDXGIFactory|\.(Create|Enum|Get(ImmediateContext|Device$|Parent|Adapter|ClassInstance|ClassLinkage))`),
		sets: regexp.MustCompile(`\.(VideoProcessorSet|SetPrivateData|SetEvictionPriority|SetExceptionMode|SetMultithreadProtected|` +
			`SetGPUThreadPriority|SetMaximumFrameLatency|SetVideoMemoryReservation|MakeWindowAssociation)`),
		recorded: regexp.MustCompile(`^ID3D11DeviceContext\d?\.([A-Z]{2}Set|Set|Begin|End|Draw|Dispatch|Clear|Copy|Discard|Generate|Resolve|Execute)`),
	}
	all := map[transport.Type]memory{}
	for op, method := range dispatch.CallNames() {
		for kind, pattern := range patterns {
			if pattern.MatchString(method) {
				all[transport.Type(op)] = kind
			}
		}
	}
	return all
})

// withoutReply copies a command, and takes away its wish for a reply.
func withoutReply(to, command []byte) []byte {
	h := transport.HeaderOf(command)
	h.Flags = 0
	return append(h.Append(to), command[transport.HeaderSize:]...)
}

func newRecipe(c *dispatch.Call) *recipe {
	made := &recipe{command: withoutReply(make([]byte, 0, len(c.Command())), c.Command())}
	if c.Target != nil {
		made.names = append(made.names, nameOf(c.Target))
	}
	for _, o := range c.Inputs() {
		if !slices.Contains(made.names, nameOf(o)) {
			made.names = append(made.names, nameOf(o))
		}
	}
	return made
}

// made hears of each call on the general path that has succeeded.
func (s *session) made(c *dispatch.Call) {
	switch kind := remembered()[c.Op()]; {
	case kind == makes:
		s.history.keepRecipe(c)
	case kind == sets:
		s.history.keepSetting(c)
	case c.Target == nil || !c.Target.Info.Deferred:
	case kind == recorded:
		s.history.record(nodeOf(c.Target), func(to []byte) []byte { return withoutReply(to, c.Command()) })
		if c.Op() == opExecuteCommandList {
			s.history.readNow(nodeOf(c.Target).journal.Load())
		}
	case c.Op() == opFinishCommandList:
		s.finishJournal(c, c.Message().(*msg.ID3D11DeviceContext_FinishCommandList))
	}
}

func (h *history) keepRecipe(c *dispatch.Call) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var made *recipe
	for id, o := range c.Outputs() {
		if o == nil || nodeOf(o).recipe != nil {
			continue
		}
		if made == nil {
			made = newRecipe(c)
		}
		nodeOf(o).recipe, made.results = made, append(made.results, name{id, o.Type, nodeOf(o)})
	}
}

// keepOpened notes the device on which a texture was opened.
func (h *history) keepOpened(texture, device *dispatch.Object) {
	h.mu.Lock()
	defer h.mu.Unlock()
	nodeOf(texture).recipe = &recipe{names: []name{nameOf(device)}}
}

func (h *history) keepSetting(c *dispatch.Call) {
	set, body := newRecipe(c), c.Command()[transport.HeaderSize:]
	_, method, _ := strings.Cut(c.Method().Name, ".")
	// The key is the method and the arguments that say what is set.
	of, keyed := set.names[0].node, 0
	switch {
	case strings.HasPrefix(method, "SetPrivateData"):
		method, keyed = "SetPrivateData", 8+16 // a pointer to a GUID
		for i := range set.names {             // the library never sees an interface that is stored
			set.names[i].node, set.names[i].as = of, set.names[0].as
		}
	case strings.HasPrefix(method, "VideoProcessorSet") && len(set.names) > 1:
		if of = set.names[1].node; strings.Contains(method, "StreamFilter") {
			keyed = 8 + 4 + 4 // the processor, the stream and the filter
		} else if strings.Contains(method, "Stream") {
			keyed = 8 + 4
		}
	}
	key := method + string(body[min(8, keyed):min(keyed, len(body))])
	h.mu.Lock()
	defer h.mu.Unlock()
	of.settings = append(slices.DeleteFunc(of.settings, func(old setting) bool { return old.key == key }), setting{key, set})
}

// encodeCall gives a command on the id 1.
func encodeCall(to []byte, version int, op transport.Type, m wire.Message) []byte {
	coder := wire.Coder{Version: wire.Version(version)}
	body, err := coder.EncodeCommand(m)
	if err != nil {
		panic(err) // the renderer has made the message itself
	}
	return append(transport.Header{Type: op, ObjectID: 1, Size: uint32(transport.HeaderSize + len(body))}.Append(to), body...)
}
