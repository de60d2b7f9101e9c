package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// The programs here are linked with testdata/fixtures/probe.c in place of the
// CUDA runtime, so running one prints what a driver would find in it.

func fixtureBin(t testing.TB, name string) string { return testkit.Path(t, "testdata", "bin", name) }
func fixtureSrc(t testing.TB, name string) string {
	return testkit.Path(t, "testdata", "fixtures", name)
}

func fileSize(t testing.TB, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return info.Size()
}

// mustCuthin runs the command, which must succeed, and returns all that it printed.
func mustCuthin(t testing.TB, dir string, args ...string) string {
	t.Helper()
	r := testkit.Try(t, dir, nil, testkit.Cuthin(t), args...)
	if r.Code != 0 {
		t.Fatalf("cuthin %q: exit %d\n%s%s", args, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout + r.Stderr
}

// onlySM80 returns the lines of a probe's report that are sm_80 cubins.
func onlySM80(t *testing.T, report string) string {
	t.Helper()
	lines := regexp.MustCompile(`(?m)^\d+ 2 80 \d+\n`).FindAllString(report, -1)
	if len(lines) < 2 || len(lines) == strings.Count(report, "\n") {
		t.Fatalf("the original's report is not that of a fat file:\n%s", report)
	}
	return strings.Join(lines, "") + "\n"
}

// listedEntries returns the cubins and PTX that cuobjdump finds, as "sm_80.cubin".
func listedEntries(t testing.TB, path string) []string {
	t.Helper()
	r := testkit.Try(t, "", nil, testkit.CUDATool(t, "cuobjdump"), "-all", "-lelf", "-lptx", path)
	if r.Code != 0 {
		t.Fatalf("cuobjdump %s: %s", path, r.Stderr)
	}
	return regexp.MustCompile(`sm_\d+[af]?\.(cubin|ptx)`).FindAllString(r.Stdout, -1)
}

// directFlags returns what compiling testdata/fixtures/direct.c needs.
func directFlags(t *testing.T) []string {
	return []string{"-Wa,-I" + fixtureBin(t, ""), fmt.Sprint("-DSIZE=", fileSize(t, fixtureBin(t, "scale.fatbin"))), fixtureSrc(t, "direct.c")}
}

// An elfLayout is a way to link the fixtures.
type elfLayout struct {
	flags  string
	arm64  bool
	musl   bool
	direct bool   // direct.c goes between the two objects
	before string // a command that is run on the file before thinning
	thin   string // more flags for cuthin
}

// An elfProgram is a linked layout.
type elfProgram struct {
	elfLayout
	dir, path, prefix string
	page              int // under qemu
}

// link links objects, or the two fixtures, with probe.c.
func (l elfLayout) link(t *testing.T, objects ...string) elfProgram {
	suffix := ".o"
	if l.arm64 {
		suffix = "-arm64.o"
	}
	if objects == nil {
		objects = []string{fixtureBin(t, "scale"+suffix), fixtureBin(t, "shift"+suffix)}
	}
	return l.linkWith(t, append(slices.Clone(objects), fixtureSrc(t, "probe.c"))...)
}

// linkWith links inputs that define sample_report.
func (l elfLayout) linkWith(t *testing.T, objects ...string) elfProgram {
	p := elfProgram{elfLayout: l, dir: t.TempDir()}
	p.path = filepath.Join(p.dir, "fat", "libprobe.so")
	if l.arm64 {
		p.prefix = "aarch64-linux-gnu-"
	}
	cc := testkit.Tool(t, p.prefix+"gcc")
	if l.musl {
		cc = testkit.Tool(t, "musl-gcc")
	}
	args := append(strings.Fields(l.flags), "-O1", "-o", p.path, objects[0])
	if strings.Contains(l.flags, "=lld") {
		// gcc looks for the unversioned name, with the target's prefix or without.
		for _, name := range []string{"ld.lld", "aarch64-linux-gnu-ld.lld"} {
			if err := os.Symlink(testkit.Tool(t, "ld.lld-19", "ld.lld"), filepath.Join(p.dir, name)); err != nil {
				t.Fatal(err)
			}
		}
		args = append(args, "-B", p.dir)
	}
	if strings.Contains(l.flags, "=gold") {
		testkit.Tool(t, p.prefix+"ld.gold")
	}
	if strings.Contains(l.flags, "=mold") {
		testkit.Tool(t, "mold")
	}
	// As in a library with over 2 GB of device code.
	testkit.WriteFile(t, filepath.Join(p.dir, "last.ld"), "SECTIONS { .nv_fatbin : { *(.nv_fatbin) } } INSERT AFTER .bss")
	if l.direct {
		args = append(args, directFlags(t)...)
	}
	args = append(args, objects[1:]...)
	if err := os.Mkdir(filepath.Dir(p.path), 0o777); err != nil {
		t.Fatal(err)
	}
	if !p.shared() {
		args = append(args, fixtureSrc(t, "main.c"))
	}
	testkit.Run(t, p.dir, cc, args...)
	if p.shared() {
		testkit.Run(t, p.dir, cc, "-o", "main", fixtureSrc(t, "main.c"), "-Lfat", "-lprobe")
	}
	if l.before != "" {
		p.apply(t, l.before, p.path)
	}
	return p
}

func (l elfLayout) shared() bool { return strings.Contains(l.flags, "-shared") }

// apply runs a tool on a file in place, and returns its warnings.
func (p elfProgram) apply(t *testing.T, command, path string) string {
	t.Helper()
	words := strings.Fields(command)
	if words[0] == "strip" || words[0] == "objcopy" {
		words[0] = p.prefix + words[0]
	}
	r := testkit.Try(t, filepath.Dir(path), nil, testkit.Tool(t, words[0]), append(words[1:], filepath.Base(path))...)
	if r.Code != 0 {
		t.Fatalf("%s: exit %d: %s", command, r.Code, r.Stderr)
	}
	return r.Stderr
}

// run returns the report of the program, or of the library, at path.
func (p elfProgram) run(t *testing.T, path string) string {
	t.Helper()
	args, env := []string{path}, []string{"LD_LIBRARY_PATH=" + filepath.Dir(path), "QEMU_LD_PREFIX=/usr/aarch64-linux-gnu"}
	if p.shared() {
		args[0] = filepath.Join(p.dir, "main")
	}
	if p.arm64 {
		args = slices.Insert(args, 0, testkit.Tool(t, "qemu-aarch64"), "-p", strconv.Itoa(cmp.Or(p.page, 4096)))
	}
	r := testkit.Try(t, p.dir, env, args[0], args[1:]...)
	if r.Code != 0 {
		t.Fatalf("%s: exit %d: %s%s", path, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// survivesTools requires the file at path to give want, as it is and after each
// tool that packagers run, which must warn of nothing that they did not before.
func (p elfProgram) survivesTools(t *testing.T, path, want string) {
	if got := p.run(t, path); got != want {
		t.Fatalf("the thinned file reports\n%s\nwant\n%s", got, want)
	}
	if p.arm64 {
		large := p
		large.page = 64 << 10
		if got := large.run(t, path); got != want {
			t.Fatalf("with 64 KiB pages the thinned file reports\n%s", got)
		}
	}
	noNewLint(t, p.path, path)
	tools := []string{"strip", "objcopy", "readelf -aW"}
	if !strings.Contains(p.flags, "-static") { // these two refuse a static program, thinned or not
		tools = append(tools, "llvm-strip-19", "patchelf --set-rpath /a/path/too/long/for/the/old/string/table")
	}
	for _, tool := range tools {
		var warnings [2]string
		var copied string
		for i, from := range []string{p.path, path} {
			copied = testkit.WriteFile(t, filepath.Join(t.TempDir(), "libprobe.so"), testkit.ReadFile(t, from))
			if err := os.Chmod(copied, 0o755); err != nil {
				t.Fatal(err)
			}
			warnings[i] = p.apply(t, tool, copied)
		}
		if warnings[1] != "" && warnings[0] == "" {
			t.Errorf("%s warns: %s", tool, warnings[1])
		}
		if got := p.run(t, copied); got != want {
			t.Errorf("after %s the report is\n%s\nwant\n%s", tool, got, want)
		}
	}
}

// noNewLint requires eu-elflint to say nothing of thinned that it does not say of original.
func noNewLint(t *testing.T, original, thinned string) {
	t.Helper()
	lint := func(path string) []string {
		r := testkit.Try(t, "", nil, testkit.Tool(t, "eu-elflint"), "--gnu-ld", "--quiet", path)
		return strings.Split(r.Stdout+r.Stderr, "\n")
	}
	// The reason that it gives for an unreadable note is left over from an earlier call.
	varying := regexp.MustCompile(`\d+|of note section: .*`)
	known := map[string]int{}
	for _, line := range lint(original) {
		known[varying.ReplaceAllString(line, "")]++
	}
	for _, line := range lint(thinned) {
		kind := varying.ReplaceAllString(line, "")
		known[kind]--
		if known[kind] < 0 {
			t.Errorf("eu-elflint: %s", line)
		}
	}
}

var elfLayouts = map[string]elfLayout{
	"bfd library":           {flags: "-shared -fPIC"},
	"bfd library stripped":  {flags: "-shared -fPIC -s"},
	"bfd library RELR":      {flags: "-shared -fPIC -Wl,-z,pack-relative-relocs"},
	"bfd library 2MiB":      {flags: "-shared -fPIC -Wl,-z,max-page-size=0x200000,-z,noseparate-code,--hash-style=both"},
	"bfd library patchelf":  {flags: "-shared -fPIC", before: "patchelf --set-rpath $ORIGIN/../some.libs"},
	"bfd library after bss": {flags: "-shared -fPIC -Wl,-T,last.ld"},
	"bfd PIE":               {flags: "-pie -fPIE -g"},
	"bfd PIE RELR":          {flags: "-pie -fPIE -s -Wl,-z,pack-relative-relocs"},
	"bfd non-PIE":           {flags: "-no-pie -fno-PIE"},
	"bfd static":            {flags: "-static -fno-PIE"},
	"bfd static PIE":        {flags: "-static-pie -fPIE"},
	"gold library":          {flags: "-fuse-ld=gold -shared -fPIC"},
	"gold PIE":              {flags: "-fuse-ld=gold -pie -fPIE"},
	"gold non-PIE":          {flags: "-fuse-ld=gold -no-pie -fno-PIE -s"},
	"gold static":           {flags: "-fuse-ld=gold -static -fno-PIE"},
	"lld library":           {flags: "-fuse-ld=lld -shared -fPIC"},
	"lld library RELR":      {flags: "-fuse-ld=lld -shared -fPIC -s -Wl,-z,pack-relative-relocs"},
	"lld PIE":               {flags: "-fuse-ld=lld -pie -fPIE"},
	"lld non-PIE":           {flags: "-fuse-ld=lld -no-pie -fno-PIE"},
	"lld static":            {flags: "-fuse-ld=lld -static -fno-PIE"},
	"arm64 bfd library":     {arm64: true, flags: "-shared -fPIC"},
	"arm64 bfd PIE":         {arm64: true, flags: "-pie -fPIE -s"},
	"arm64 bfd non-PIE":     {arm64: true, flags: "-no-pie -fno-PIE"},
	"arm64 bfd static":      {arm64: true, flags: "-static -fno-PIE"},
	"arm64 gold library":    {arm64: true, flags: "-fuse-ld=gold -shared -fPIC"},
	"arm64 lld library":     {arm64: true, flags: "-fuse-ld=lld -shared -fPIC"},
	"arm64 lld PIE RELR":    {arm64: true, flags: "-fuse-ld=lld -pie -fPIE -Wl,-z,pack-relative-relocs"},
	"direct unwrapped":      {direct: true, flags: "-shared -fPIC"},
	"direct RIP-relative":   {direct: true, flags: "-shared -fPIC -s -DWRAPPED"},
	"direct from data":      {direct: true, flags: "-shared -fPIC -DWRAPPED -DTABLE"},
	"direct from RELR data": {direct: true, flags: "-fuse-ld=lld -pie -fPIE -DWRAPPED -DTABLE -Wl,-z,pack-relative-relocs"},
	"direct absolute":       {direct: true, flags: "-no-pie -fno-PIE -DWRAPPED"},
	"direct absolute data":  {direct: true, flags: "-no-pie -fno-PIE -DWRAPPED -DTABLE"},
	"direct GOT-relative":   {direct: true, flags: "-shared -fPIC -mcmodel=large -DWRAPPED"},
	"direct lld GOT":        {direct: true, flags: "-fuse-ld=lld -shared -fPIC -mcmodel=large -DWRAPPED -Wl,-z,now"},
	"direct arm64 adrp":     {direct: true, arm64: true, flags: "-shared -fPIC -DWRAPPED"},
	"direct arm64 adr":      {direct: true, arm64: true, flags: "-shared -fPIC -mcmodel=tiny -DWRAPPED"},
	"direct arm64 literal":  {direct: true, arm64: true, flags: "-no-pie -fno-PIE -mcmodel=large -DWRAPPED"},
	"deep split":            {direct: true, thin: "--deep", flags: "-shared -fPIC -DWRAPPED"},
	"deep split non-PIE":    {direct: true, thin: "--deep", flags: "-no-pie -fno-PIE -DWRAPPED"},
	"deep library":          {direct: true, thin: "--deep", flags: `-shared -fPIC -DSECTION=".rodata"`},
	"deep PIE":              {direct: true, thin: "--deep", flags: `-fuse-ld=lld -pie -fPIE -DSECTION=".rodata"`},
	"mold library":          {flags: "-fuse-ld=mold -shared -fPIC"},
	"mold PIE":              {flags: "-fuse-ld=mold -pie -fPIE"},
	"musl direct":           {musl: true, direct: true, flags: "-shared -fPIC"},
	"deep musl library":     {musl: true, direct: true, thin: "--deep", flags: `-shared -fPIC -DSECTION=".rodata"`},
	"deep musl PIE":         {musl: true, direct: true, thin: "--deep", flags: `-pie -fPIE -DSECTION=".rodata"`},
	"deep mold PIE":         {direct: true, thin: "--deep", flags: `-fuse-ld=mold -pie -fPIE -DSECTION=".rodata"`},
	"deep gold non-PIE":     {direct: true, thin: "--deep", flags: `-fuse-ld=gold -no-pie -fno-PIE -DSECTION=".rodata"`},
	"deep arm64":            {direct: true, thin: "--deep", arm64: true, flags: `-shared -fPIC -DSECTION=".resource"`},
}

func TestThinPassesOverDebugFiles(t *testing.T) {
	t.Parallel()
	p := elfLayouts["bfd PIE"].link(t)
	testkit.Run(t, p.dir, testkit.Tool(t, "eu-strip"), "-f", "probe.debug", p.path)
	if said := mustCuthin(t, p.dir, "thin", "probe.debug", "--arch", "80", "--dry-run"); !strings.Contains(said, "no device code") {
		t.Error(said)
	}
}

// cuFFT has thousands of fatbins that each free less than a page.
func TestThinPromisesWhatDeepSaves(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "empty.cu"), "")
	testkit.Run(t, dir, filepath.Join(testkit.CUDA(t, "13.1"), "bin", "nvcc"), "-fatbin", "empty.cu", "-gencode=arch=compute_75,code=sm_75", "-gencode=arch=compute_80,code=sm_80")
	testkit.WriteFile(t, filepath.Join(dir, "data.s"), fmt.Sprintf(`.section .rodata
		.rept 1000; .balign 8; .incbin "empty.fatbin"; .endr
		.rept 4; .balign 8; .incbin %q; .endr
		.section .note.GNU-stack,""
		`, fixturePath(t, "scale.fatbin")))
	testkit.Run(t, dir, testkit.Tool(t, "gcc"), "-shared", "data.s", "-o", "data.so")

	said := mustCuthin(t, dir, "thin", "data.so", "--arch", "80", "-o", "plain.so")
	mustCuthin(t, dir, "thin", "data.so", "--arch", "80", "-o", "deep.so", "--deep")
	var promised float64
	if _, rest, _ := strings.Cut(said, "--deep would save up to "); rest != "" {
		fmt.Sscan(rest, &promised)
	}
	saved := float64(fileSize(t, filepath.Join(dir, "plain.so"))-fileSize(t, filepath.Join(dir, "deep.so"))) / (1 << 20)
	if promised < saved-0.05 || promised > saved+0.1 || saved < 0.25 {
		t.Errorf("--deep saved %.2f MiB, after:\n%s", saved, said)
	}
}

func TestThinELFLayouts(t *testing.T) {
	t.Parallel()
	for name, layout := range elfLayouts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := layout.link(t)
			want := onlySM80(t, p.run(t, p.path))
			out := filepath.Join(p.dir, "thin", "libprobe.so")
			flags := append(strings.Fields(layout.thin), "--arch", "80")
			mustCuthin(t, p.dir, append([]string{"thin", p.path, "-o", out}, flags...)...)
			p.survivesTools(t, out, want)

			// Each fatbin holds over 85 KiB for other GPUs, and a cut leaves under two
			// pages of it. Without --deep, what is before a pinned fatbin stays.
			fatbins, page := strings.Count(want, "\n")-1, 4<<10
			if layout.arm64 {
				page = 32 << 10
			}
			least := 2 * (85<<10 - page)
			if layout.thin != "" {
				least = 3 * (85<<10 - 2*page)
			}
			if saved := fileSize(t, p.path) - fileSize(t, out); saved < int64(least) {
				t.Errorf("only %d bytes were saved", saved)
			}
			if got := listedEntries(t, out); layout.thin == "" && !slices.Equal(got, slices.Repeat([]string{"sm_80.cubin"}, fatbins)) {
				t.Errorf("cuobjdump lists %v", got)
			}

			// A variant for several GPUs must thin further, and one for a single GPU no further.
			mustCuthin(t, p.dir, append([]string{"thin", p.path, "-o", "step/libprobe.so", "--arch", "75,90"}, flags...)...)
			mustCuthin(t, p.dir, append([]string{"thin", "step/libprobe.so", "--in-place"}, flags...)...)
			if got := p.run(t, filepath.Join(p.dir, "step", "libprobe.so")); got != want {
				t.Errorf("a variant of a variant reports\n%s", got)
			}
			noNewLint(t, p.path, filepath.Join(p.dir, "step", "libprobe.so"))
			mustCuthin(t, p.dir, append([]string{"thin", out, "-o", "twice"}, flags...)...)
			if !bytes.Equal(testkit.ReadFile(t, out), testkit.ReadFile(t, filepath.Join(p.dir, "twice"))) {
				t.Error("thinning twice differs from thinning once")
			}
		})
	}
}

func TestThinMoldLibraryWithThreadData(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Tool(t, "mold")
	testkit.WriteFile(t, filepath.Join(dir, "tls.c"), "__thread char counts[4096] __attribute__((aligned(4096)));\nconst char *const names[2048] = {\"a\"};")
	testkit.Run(t, dir, testkit.Tool(t, "gcc"), "-c", "-fPIC", "tls.c")
	fat := elfLayout{flags: "-shared -fPIC -fuse-ld=mold"}.link(t, fixtureBin(t, "scale.o"), fixtureBin(t, "shift.o"), filepath.Join(dir, "tls.o"))
	fat.survivesTools(t, thinTo80(t, dir, fat.path), onlySM80(t, fat.run(t, fat.path)))
}
