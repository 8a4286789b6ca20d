package hook

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/gresgen/gresgen/gres"
)

func (h Hook) publish(ctx context.Context, n *gres.Node, fragment string) ([]string, error) {
	changed, err := h.Dir.Write(ctx, n, fragment)
	if err == nil {
		return changed, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Grace/4)
	defer cancel()
	if !h.filesExist(ctx) { // Emptying it works on a full disk.
		err = errors.Join(err, os.Truncate(h.Dir.Fragment(), 0))
	}
	return nil, fmt.Errorf("cannot write to %s: %w", h.Dir, err)
}
