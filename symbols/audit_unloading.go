package symbols

import "slices"

const unregisterFatbin = "__cudaUnregisterFatBinary"

func (l *linkage) noteImport(name string) {
	if name == registerFatbin || name == unregisterFatbin {
		l.runtimeCalls[name] = true
	}
}

// neverUnregisters finds the files that give a fatbin to a runtime which outlives them, and never take it back.
// A static runtime is unloaded with its library, and so is not imported.
func (a *auditor) neverUnregisters() {
	// One object may unregister what another registers.
	someObjectDoes := slices.ContainsFunc(a.files, func(l *linkage) bool {
		return l.form != linkedFile && l.runtimeCalls[unregisterFatbin] && !l.runtimeCalls[registerFatbin]
	})
	for _, l := range a.files {
		subject := "The library"
		if l.form != linkedFile {
			subject = "A library that is linked from this"
		}
		excused := l.staysLoaded || l.runtimeCalls[unregisterFatbin] || l.form != linkedFile && someObjectDoes
		if l.runtimeCalls[registerFatbin] && !excused {
			a.report(NeverUnregisters, l, []string{registerFatbin},
				subject+" registers a fatbin and never unregisters it. Once it is unloaded, the CUDA runtime points at memory that is gone, and a later call may crash.",
				"Call "+unregisterFatbin+" from a destructor or atexit, as nvcc's code does. On Linux, linking with -Wl,-z,nodelete also makes it safe.")
		}
	}
}
