package native

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// Counts and slots stay below mostSlots, and every array has room for any count of 32-bit words.
const mostSlots, arrayLength = 4, 4 * mostSlots

// argument gives a parameter a random value, and spells that in C.
func argument(random *rand.Rand, v reflect.Value) string {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[d3d.ID]():
		v.SetUint(random.Uint64() * min(random.Uint64N(4), 1))
		return fmt.Sprintf("named(%#x)", v.Uint())
	case kind == reflect.Float32:
		v.SetFloat(float64(random.Float32()))
		return fmt.Sprintf("%x", v.Float())
	case kind == reflect.Struct: // a handle
		return argument(random, v.Field(0))
	case kind == reflect.Uint64:
		v.SetUint(random.Uint64())
		return fmt.Sprintf("%#x", v.Uint())
	case v.CanUint():
		v.SetUint(random.Uint64N(mostSlots))
		return fmt.Sprint(v.Uint())
	case v.CanInt():
		v.SetInt(-random.Int64N(mostSlots))
		return fmt.Sprint(v.Int())
	case random.IntN(4) == 0:
		if v.Type() == reflect.TypeFor[[]d3d.ID]() { // C spells NULL out as empty slots
			v.Set(reflect.ValueOf(make([]d3d.ID, arrayLength)))
		}
		return "0"
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return memory(random, v.Elem())
	}
	v.Set(reflect.MakeSlice(v.Type(), arrayLength, arrayLength))
	if v.Type().Elem() != reflect.TypeFor[d3d.ID]() {
		return memory(random, v)
	}
	var objects []string
	for _, object := range v.Seq2() {
		objects = append(objects, argument(random, object))
	}
	return "(word)(word[]){" + strings.Join(objects, ", ") + "}"
}

// memory is argument for plain data, whose bytes are too low to make a float that is no number.
func memory(random *rand.Rand, v reflect.Value) string {
	data, words := make([]byte, binary.Size(v.Interface())), ""
	for at := 0; at < len(data); at += 4 {
		word := random.Uint32() &^ 0x40000000
		binary.LittleEndian.PutUint32(data[at:], word)
		words += fmt.Sprintf("%#x, ", word)
	}
	if v.Kind() != reflect.Slice {
		v = v.Addr()
	}
	if _, err := binary.Decode(data, binary.LittleEndian, v.Interface()); err != nil {
		panic(err)
	}
	return "(word)(uint32_t[]){" + words + "}"
}

type encodedCall struct {
	method  string
	version wire.Version
	message wire.Message
	source  string
}

func randomCall(random *rand.Rand, method wire.Method, function string) encodedCall {
	c := encodedCall{method: method.Name, version: wire.Version(1 + random.IntN(2)), message: method.New()}
	arguments, parameters := []string{"(word)&self"}, reflect.ValueOf(c.message).Elem()
	for i := range parameters.NumField() {
		arguments = append(arguments, argument(random, parameters.Field(i)))
	}
	c.source = fmt.Sprintf("context.version = %d; %s(%s); print_command();\n", c.version, function, strings.Join(arguments, ", "))
	return c
}

// runCalls returns the command that each call has written, in hex.
func runCalls(t *testing.T, calls []encodedCall) []string {
	source := "#include \"testdata/encoders.h\"\nint main(void) {\n"
	for _, c := range calls {
		source += c.source
	}
	program := filepath.Join(t.TempDir(), "encoders")
	compile := exec.Command("cc", "-I.", "-o", program, "-xc", "-")
	compile.Stdin = strings.NewReader(source + "}\n")
	if printed, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	printed, err := exec.Command(program).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(string(printed), "\n")
}

// Package wire's tests compare its bytes with upstream's.
func TestEncodersInCWriteWhatPackageWireDoes(t *testing.T) {
	encoders, err := os.ReadFile("encoders_gen.c")
	if err != nil {
		t.Fatal(err)
	}
	var calls []encodedCall
	random := rand.New(rand.NewPCG(1, 2))
	for _, method := range slices.Concat(msg.Methods, msg12.Methods) {
		if function := "nereid_" + strings.Replace(method.Name, ".", "_", 1); strings.Contains(string(encoders), function+"(") {
			for range 24 {
				calls = append(calls, randomCall(random, method, function))
			}
		}
	}
	compared := map[string]bool{}
	for i, got := range runCalls(t, calls)[:len(calls)] {
		if got == "" { // it was left to Go
			continue
		}
		c := calls[i]
		compared[c.method] = true
		body, err := (&wire.Coder{Version: c.version}).EncodeCommand(c.message)
		header := transport.Header{Type: c.message.Op(), ObjectID: 7, Size: uint32(transport.HeaderSize + len(body))}
		if want := hex.EncodeToString(append(header.Append(nil), body...)); got != want { // err alone means a call that the host refuses
			t.Errorf("%swrote %s,\nwant  %s (%v)", c.source, got, want, err)
		}
	}
	if all := strings.Count(string(encoders), "\nword nereid_"); len(compared) != all {
		t.Errorf("%d of the %d encoders were compared", len(compared), all)
	}
}
