package qmp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// dialScript connects to a server that sends all of a script at once, and then no more.
func dialScript(t *testing.T, script string) (*Client, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s")
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	t.Cleanup(server.Wait)
	server.Go(func() {
		conn, err := l.AcceptUnix()
		if err == nil {
			_, err = io.WriteString(conn, script)
			_ = conn.CloseWrite()
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
		if err := errors.Join(err, l.Close()); err != nil {
			t.Error(err)
		}
	})
	return Dial(t.Context(), path)
}

func TestClientKeepsRepliesAndEventsApart(t *testing.T) {
	const event = `{"event":"RESET","data":{"id":1},"timestamp":{"seconds":2,"microseconds":3}}`
	long := strings.Repeat("x", 3000)
	c, err := dialScript(t, fmt.Sprintf(`{"QMP":{}} {"return":{}} %[1]s {"return":%[2]q} %[1]s {"error":{"class":"C","desc":"no"}} %[1]s {"eve`, event, long))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Call[string](t.Context(), c, "long", struct{}{}); got != long {
		t.Errorf("got %.20q (%v)", got, err)
	}
	_, err = Call[string](t.Context(), c, "bad", struct{}{})
	if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Class != "C" || err.Error() != "bad: no" {
		t.Errorf("a refusal gave %v", err)
	}
	var got []string
	for e, err := range c.Events(t.Context()) {
		line, _ := json.Marshal(e)
		if err != nil {
			line = []byte(err.Error())
		}
		got = append(got, string(line))
	}
	if !slices.Equal(got, []string{event, "unexpected EOF"}) {
		t.Errorf("the events are %q", got)
	}
}

func TestClientRefusesOtherServers(t *testing.T) {
	for _, script := range []string{"", "SSH-2.0\n", `{"return":{}}`, `{"QMP":{}}`} {
		if _, err := dialScript(t, script); err == nil || !strings.Contains(err.Error(), "no QMP greeting") {
			t.Errorf("%q gave %v", script, err)
		}
	}
}

// FuzzClient requires that whatever a server sends ends in a result or an error, and that an
// event is never taken for a reply.
func FuzzClient(f *testing.F) {
	f.Add(`{"event":"RESET","return":"event"} {"return":"reply"} {"event":"A","data":{},"timestamp":{"seconds":1}}`)
	f.Add(`{"error":{"class":"C","desc":"no"}} [ {"event":7}`)
	f.Add(`{"return":null} null {"error":null} {"eve`)
	f.Fuzz(func(t *testing.T, stream string) {
		conn := &scriptedConn{in: strings.NewReader(stream)}
		c := newClient(conn)
		if reply, err := c.exchange(t.Context(), []byte("{}")); err == nil && (reply.Event != "" || reply.Error != nil) {
			t.Errorf("%+v counts as a result", reply)
		}
		for e, err := range c.Events(t.Context()) {
			if _, encodeErr := json.Marshal(e); err == nil && (e.Name == "" || encodeErr != nil) {
				t.Errorf("%+v counts as an event (%v)", e, encodeErr)
			}
		}
	})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestClientRefusesAnEndlessMessage(t *testing.T) {
	c := newClient(&scriptedConn{in: io.MultiReader(strings.NewReader(`{"return":"`), endless{})})
	if _, err := Call[string](t.Context(), c, "long", struct{}{}); !errors.Is(err, errLongReply) {
		t.Errorf("got %v", err)
	}
}
