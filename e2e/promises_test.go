package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

var releasing = flag.Bool("release", false, "add what is offered now to testdata/released")

// keepsPromise requires all that a file of testdata/released lists to be still on offer.
func keepsPromise(t *testing.T, file string, offered []string) {
	t.Helper()
	path := testkit.Path(t, "testdata", "released", file)
	promised := strings.FieldsFunc(string(testkit.ReadFile(t, path)), func(r rune) bool { return r == '\n' })
	for _, line := range promised {
		if !slices.Contains(offered, line) {
			t.Errorf("released, and now gone or changed: %s", line)
		}
	}
	if *releasing {
		all := slices.Compact(slices.Sorted(slices.Values(append(promised, offered...))))
		testkit.WriteFile(t, path, strings.Join(all, "\n")+"\n")
	} else if len(promised) == 0 {
		t.Errorf("%s promises nothing", file)
	}
}

// A commandHelp is what cuthin help --json says of a command.
type commandHelp struct {
	Name     string
	Flags    []struct{ Name, Short string }
	Commands []commandHelp
}

func allCommands(t *testing.T) []commandHelp {
	commands := make([]commandHelp, 1)
	if err := json.Unmarshal([]byte(testkit.Run(t, "", testkit.Cuthin(t), "help", "--json")), &commands[0]); err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(commands); i++ {
		commands = append(commands, commands[i].Commands...)
	}
	return commands
}

func TestPromisedCommands(t *testing.T) {
	t.Parallel()
	var offered []string
	for _, c := range allCommands(t) {
		offered = append(offered, c.Name)
		for _, f := range c.Flags {
			offered = append(offered, c.Name+" "+f.Name, strings.TrimSpace(c.Name+" "+f.Short))
		}
	}
	// The targets that other modules import are these functions, and their options the parameters.
	targets := testkit.Run(t, testkit.Path(t), "go", "doc", "-all", "./magefiles/targets")
	for _, target := range regexp.MustCompile(`(?m)^func (?:\((\w+)\) )?(\w+)\(([^)]*)`).FindAllStringSubmatch(targets, -1) {
		name := "mage " + strings.ToLower(strings.TrimPrefix(target[1]+":"+target[2], ":"))
		offered = append(offered, name)
		for _, option := range regexp.MustCompile(`(\w+) \*\w+`).FindAllStringSubmatch(target[3], -1) {
			offered = append(offered, name+" -"+option[1])
		}
	}
	keepsPromise(t, "commands.txt", offered)
}

// jsonFields lists the path and the type of everything in a JSON value.
func jsonFields(t testing.TB, path, text string) (fields []string) {
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Errorf("%s: %v:\n%s", path, err, text)
	}
	var add func(string, any)
	add = func(path string, value any) {
		fields = append(fields, fmt.Sprint(path, " ", reflect.ValueOf(value).Kind()))
		switch value := value.(type) {
		case map[string]any:
			for key, v := range value {
				add(path+"."+key, v)
			}
		case []any:
			for _, v := range value {
				add(path+"[]", v)
			}
		}
	}
	add(path, value)
	return fields
}

func TestPromisedFilesStillOpen(t *testing.T) {
	t.Parallel()
	stored := func(name string) string {
		return string(testkit.ReadFile(t, testkit.Path(t, "testdata", "released", name)))
	}
	p := newBuildProject(t, map[string]string{
		"cuthin.toml": stored("cuthin.toml"), "dist/release.json": stored("release.json"), "dist/sm_80/libblur.so": "old",
		"src/blur.cu": `__global__ void k() {} extern "C" void blur_run() { k<<<1, 1>>>(); }`, "include/blur.h": "",
	})
	p.cuthin("release", "--arch", "90")
	p.equal("exports", p.exports("dist/sm_90/libblur.so"), []string{"blur_run"})
	if _, err := os.Stat(p.path("dist/sm_80/libblur.so")); err == nil {
		t.Error("a file that the stored release.json lists was not cleared away")
	}
	fields := jsonFields(t, "", p.read("dist/release.json"))
	for _, field := range jsonFields(t, "", stored("release.json")) {
		if !slices.Contains(fields, field) {
			t.Errorf("release.json has lost %s", field)
		}
	}
}
