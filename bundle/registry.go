package bundle

import "github.com/cuthin/cuthin/internal/registry"

// RegistryOptions say how to reach container registries. The zero value trusts the system's
// certificates and those in certs.d, and uses plain HTTP only on this machine.
type RegistryOptions = registry.Options
