//go:build mage

package main

import (
	"context"
	"strings"
)

// Workers builds sccache's scheduler and worker into the user's cache, for the large test that compiles through them.
// It needs cargo, pkg-config and OpenSSL's headers.
func Workers(ctx context.Context) error {
	const crate = "sccache --version 0.11.0 --debug --locked --no-default-features --features dist-client,dist-server"
	return install("sccache-dist", crate, func(dir string) error {
		return run(ctx, "", nil, append([]string{"cargo", "install", "--root", dir}, strings.Fields(crate)...)...)
	})
}
