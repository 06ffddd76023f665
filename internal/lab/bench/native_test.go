package bench

import (
	"bufio"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestAProgramThatHangsIsEndedAndNamed(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	answers, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	n := &native{cmd: cmd, answers: bufio.NewReader(answers)}
	if _, err := n.answer(time.Millisecond); err == nil || !strings.Contains(err.Error(), `["sleep" "600"] gave no answer`) {
		t.Errorf("got %v", err)
	}
	if cmd.Wait() == nil {
		t.Error("the program was not ended")
	}
}
