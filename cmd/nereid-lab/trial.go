package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/nereid-gpu/nereid/internal/lab/trial"
	"github.com/nereid-gpu/nereid/internal/operator/doctor"
)

type trialCmd struct {
	Config string `arg:"" help:"What to check, as the JSON of a doctor.Config."`
}

func (c *trialCmd) Run(ctx context.Context) error {
	var cfg doctor.Config
	if err := json.Unmarshal([]byte(c.Config), &cfg); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(trial.Run(ctx, cfg))
}
