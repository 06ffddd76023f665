package com_test

import (
	"math"
	"sync/atomic"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/com/testdata/msabi"
)

func TestMicrosoftConventionPassesIntegersAndFloats(t *testing.T) {
	float := func(f float32) uint64 { return uint64(math.Float32bits(f)) }
	for slot, c := range []struct {
		args []uint64
		want uint64
	}{
		{[]uint64{1, 2, 3, 4, 5, 6, 7}, 1234567},
		{[]uint64{float(9), 8, float(7), float(6)}, 9876},
	} {
		record := make([]uint64, batch.Slack)
		record[0], record[1] = batch.Header(0, batch.ShapeFor(len(c.args))|batch.Microsoft, slot, batch.Slack), msabi.Object()
		copy(record[batch.Prefix:], c.args)
		if got := com.Run(record, new(atomic.Uint32)); got != c.want {
			t.Errorf("method %d returned %d, want %d", slot, got, c.want)
		}
	}
}
