package server

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/daemon/launcher"
	"github.com/nereid-gpu/nereid/renderer"
)

const probeTimeout = time.Minute

// probe asks all plugins at once what they serve, and returns those that work.
func probe(ctx context.Context, helper *launcher.Launcher, wanted []plugin, log *slog.Logger) ([]renderer.Plugin, error) {
	limited, cancel := context.WithTimeoutCause(ctx, probeTimeout, errors.New("it took over a minute"))
	defer cancel()
	answers, errs := make([]renderer.Plugin, len(wanted)), make([]error, len(wanted))
	var wg sync.WaitGroup
	for i, p := range wanted {
		wg.Go(func() { answers[i], errs[i] = probeOne(limited, helper.Source(i), log.With("plugin", p.name)) })
	}
	wg.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	var working []renderer.Plugin
	for i, p := range wanted {
		if errs[i] != nil {
			if err := p.failed(errs[i], log); err != nil {
				return nil, err
			}
			continue
		}
		hello := answers[i].Hello
		if hello.Flags&renderer.Software != 0 {
			log.Warn(MessageSoftware, "plugin", hello.Name, "renderer", hello.Description)
		} else {
			log.Info("plugin found", "plugin", hello.Name, "renderer", hello.Description)
		}
		working = append(working, answers[i])
	}
	return working, nil
}

// probeOne asks again after a crash, which would otherwise cost the guest that plugin's capsets
// until the device is restarted.
func probeOne(ctx context.Context, source renderer.Source, log *slog.Logger) (renderer.Plugin, error) {
	answer, err := renderer.Probe(ctx, source)
	if renderer.SignalOf(err) == 0 {
		return answer, err
	}
	log.Warn("a plugin crashed as it started; trying once more", "error", err)
	return renderer.Probe(ctx, source)
}
